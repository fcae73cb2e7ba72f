"""Makes a Graph of a Network."""
