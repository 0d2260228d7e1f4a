"""Copulas of the two survival functions."""
