"""Spells out numbers and signs. Each language is a package whose `normalize` applies its tables of rules."""
