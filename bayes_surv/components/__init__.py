"""Baselines, copulas, frailties and priors, each kind behind a small protocol."""
