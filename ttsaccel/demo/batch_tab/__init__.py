"""The Batch tab: its form, the jobs that it starts in the background, and the table that follows them."""
