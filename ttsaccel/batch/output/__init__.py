"""Turns finished takes into the files that the user asked for."""
