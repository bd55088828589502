"""The operations of a decode step, three times over, under the same names.

`plain` is torch, and defines what each operation means. `gpu` is Triton and `cpu` is Numba; both
are tested against `plain`, and are imported only when chosen.
"""
