"""From the bytes of a file, or from a ModelProto, to a net whose names are resolved."""
