"""Looks where the example did not go: at other sizes, along other branches, and for a counterexample."""
