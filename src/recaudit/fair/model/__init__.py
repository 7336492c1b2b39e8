"""The unprotected recommender: its network, its data, its training and its folder."""
