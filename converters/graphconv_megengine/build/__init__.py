"""Makes a Graph of a dump, a traced module or a live object."""
