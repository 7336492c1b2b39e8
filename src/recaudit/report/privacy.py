"""What a page that is made to be shared may show."""

FEWEST_USERS = 10
"""A group's name or figure, or a line of an answer, is shown only if it stands for this many users."""
