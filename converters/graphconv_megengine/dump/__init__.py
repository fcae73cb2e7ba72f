"""Dumps, as `megengine.jit.trace(...).dump` writes them."""
