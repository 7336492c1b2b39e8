"""Strict mode: a filter after the decoder, which hides attributes from the lists as well."""
