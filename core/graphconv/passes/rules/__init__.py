"""The passes, by subject. `pipelines.py` says which of them run, and in what order."""
