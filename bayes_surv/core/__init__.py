"""Errors, the reading of times and event codes, and the base of result objects."""
