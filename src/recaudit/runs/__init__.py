"""A run's folder: writing it whole, opening it, and comparing, checking and exporting it.

Nothing here loads code that a folder names.
"""
