"""A comparison as lines for the terminal, and as a page."""
