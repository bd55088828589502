"""Reading, post-processing and writing audio."""
