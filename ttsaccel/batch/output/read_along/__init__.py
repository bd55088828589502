"""Writes a book with its narration, as an EPUB 3 with media overlays."""
