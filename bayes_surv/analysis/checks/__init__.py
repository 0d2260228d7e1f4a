"""Checks of a fit against its data."""
