"""Traced modules, as `megengine.save(trace_module(...))` pickles them."""
