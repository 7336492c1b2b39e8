"""Fair prompts for a chat model: for each attribute, a small adapter that decides which words it may read."""
