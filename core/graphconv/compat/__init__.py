"""The flags and tables of the tools that graphconv replaces: pytorch_analyser.py and MegEngine's network_visualize."""
