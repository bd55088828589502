"""Stands in for soxr on a GPU machine that lacks it. `pytest -m gpu` puts this folder on the path.

Its filter differs a little from soxr's, so the recordings of 2 and 2.5 cannot be matched with it.
"""

__version__ = "0.0.0"


def resample(samples, rate, new_rate):
    # Imported late: transformers imports soxr, and `features` imports transformers.
    import torch

    from ttsaccel.models.indextts.nets.features import sinc_resample

    return sinc_resample(torch.tensor(samples), rate, new_rate).numpy()
