"""The official networks, for inference on one sequence. Attribute names are the checkpoints'."""
