"""The operations of the GPT's decode step, the flow model and the vocoder.

`reference` implements them in torch, and defines what each one means. `triton_ops` and `numba_ops` hold the fast
kernels, in files of the same names. Both are tested against `reference`, and are imported only when chosen.
"""
