"""Baseline hazards."""
