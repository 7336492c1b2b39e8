"""Accuracy and leakage, with and without protection."""
