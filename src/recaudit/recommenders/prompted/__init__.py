"""A language model under a prompt."""
