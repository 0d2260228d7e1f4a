"""Distributions of the cluster frailty."""
