"""Hugging Face models, from a folder or from the hub. They are built from their config, on the meta device."""
