"""Bayesian survival analysis of two dependent event times in clustered data."""

import lazy_loader

__version__ = "0.6.0"

# The public names are listed in __init__.pyi. Each loads on first use, so that a Kaplan-Meier
# curve or an audit never waits for the sampler's imports.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
