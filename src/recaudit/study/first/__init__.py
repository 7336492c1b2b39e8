"""A first study, written from a look at the user's files."""
