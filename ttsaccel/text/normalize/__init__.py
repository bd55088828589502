"""Spells out numbers and signs, with a file for each language."""
