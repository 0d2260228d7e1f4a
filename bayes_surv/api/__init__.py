"""The entry points that users call."""
