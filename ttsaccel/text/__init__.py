"""From what a user typed to segments of token ids."""
