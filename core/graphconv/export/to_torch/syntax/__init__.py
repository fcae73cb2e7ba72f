"""Python as text, with no knowledge of nets: expressions, identifiers and the breaking of long lines."""
