"""Example tables."""
