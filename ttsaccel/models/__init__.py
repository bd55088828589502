"""The model families, and how they are found and loaded."""
