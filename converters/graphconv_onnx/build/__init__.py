"""From a linked net to a Graph."""
