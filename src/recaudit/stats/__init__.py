"""Intervals, tests, corrections and attackers. Nothing here knows of recommending."""
