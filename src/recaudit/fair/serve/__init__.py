"""Serving lists to users who each choose what to hide."""
