"""A net's measurements as text, JSON, CSV, Markdown and HTML."""
