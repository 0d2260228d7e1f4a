"""The fast copy of the likelihood, in numba, and what lets samplers call it."""
