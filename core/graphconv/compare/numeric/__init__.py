"""Runs whole nets in their own frameworks, and regions of them on probes."""
