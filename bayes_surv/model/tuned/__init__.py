"""The default model's log posterior and gradient as one cached numba kernel."""
