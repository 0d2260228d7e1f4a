"""Deterministic estimators, all fed by one risk table."""
