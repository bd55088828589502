"""Lets a GPU choose the kernels of its decode step, by timing them once."""
