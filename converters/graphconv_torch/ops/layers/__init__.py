"""The rules of the ops that layers consist of."""
