"""Sampling, convergence, refits and storage."""
