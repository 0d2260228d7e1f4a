"""Checks, comparison and prediction: functions of a model, data and draws."""
