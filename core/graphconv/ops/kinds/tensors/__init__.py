"""The kinds that any array library has: arithmetic, rearranging, indexing and reducing."""
