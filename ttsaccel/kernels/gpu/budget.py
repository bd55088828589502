"""A launch option for the hot kernels."""

import torch

# Left alone, NVIDIA's assembler spills a few values to reach a round number of registers. With 168 a
# thread, three programs of four warps still fit on a multiprocessor.
REGISTERS = {} if torch.version.hip else {"maxnreg": 168}
