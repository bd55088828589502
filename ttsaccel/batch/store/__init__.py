"""What a batch keeps on disk so that it can resume: its journal and its takes."""
