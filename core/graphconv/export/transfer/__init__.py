"""`graphconv.transfer`: lays one net's weights out for a port of it.

`compare` pairs the two architectures. `placement` decides what each of B's constants must hold, and `solving` works
out the stored weights that give it, through whatever B does to them first.
"""
