"""Compiled code for events that recur."""
