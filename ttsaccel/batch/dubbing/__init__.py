"""Dubbing: reading a film, cloning its voices, and mixing our lines into its sound. See docs/dubbing.md."""
