"""graphconv beside its peers. `tox -m benchmarks` runs them all; docs/performance.md has the method."""
