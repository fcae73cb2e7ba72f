"""Gives each pair of ops or regions its evidence. This is the trusted part, and it has no words for the user."""
