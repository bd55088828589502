"""Biases, penalties, temperature, filters and gumbel-max: a row's logits to its best candidates."""

from math import inf

import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.kernels.controls import TYPICAL_MASS, TYPICAL_P, Controls
from ttsaccel.kernels.reference.filters import keep_top, keep_typical, penalise
from ttsaccel.kernels.reference.logits_processors import LogitsProcessors
from ttsaccel.kernels.reference.noise import gumbel
from ttsaccel.kernels.state import CANDIDATES, Candidates, SequenceState


def shortlist(x: Tensor, count: int) -> Tensor:
    """The places of at least each row's `count` highest scores and all their ties, in order. It syncs."""
    if count >= x.shape[1]:
        return torch.arange(x.shape[1], device=x.device).expand(x.shape)
    highest, places = x.topk(count)
    with_ties = int((x >= highest[:, -1:]).sum(1).max())
    if with_ties > count:
        places = x.topk(with_ties).indices
    return places.sort(1).values


def sample_candidates(
    logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None = None, may_sync: bool = False
) -> Candidates:
    """Draw each row's candidates for its next token, without replacement.

    Args:
        logits: [rows, vocab].
        sequences: The state of all sequences, which holds their sampling settings.
        rows: The sequence of each row.
        controls: The optional controls, or None if no row uses any.
        may_sync: Lets shapes follow the data, so that only the tokens that top-k could keep are sorted and
            given noise. A CUDA graph cannot hold that.

    Returns:
        `sequences.draws` candidates for each row. A row whose logits hold NaN has none.
    """

    def per_row(field: Tensor) -> Tensor:
        return field[rows][:, None]

    vocab = logits.shape[1]
    processors = LogitsProcessors(controls, sequences, rows) if controls else None
    has_beams = per_row(sequences.beams) > 1
    sampled = per_row(sequences.temperature) > 0
    fewest = 1 + has_beams.long()
    top_p = per_row(sequences.top_p)

    # Scores: biases, penalties and the temperature.
    logprobs = logits.log_softmax(1)
    x = torch.where(has_beams, logprobs, logits)
    x = torch.where(logprobs.isnan(), -inf, x)
    if processors:
        x = processors.add_biases(x)
    x = penalise(x, sequences.seen[rows], per_row(sequences.penalty))
    if processors:
        x = processors.discourage_repeats(x)
        x = keep_typical(x, processors.settings[TYPICAL_MASS], fewest)
        top_p = processors.decayed(top_p)
    x = x / torch.where(sampled, per_row(sequences.temperature), 1)

    # Filters, and then noise on what they keep.
    ids = torch.arange(vocab, device=logits.device).expand(x.shape)
    contenders = x
    if may_sync and not processors:  # a mask records the whole vocabulary
        top_k = torch.where(per_row(sequences.top_k) > 0, per_row(sequences.top_k), vocab)
        ids = shortlist(x, max(CANDIDATES, int((top_k * sampled).max())))
        contenders = x.gather(1, ids)
    kept = keep_top(contenders, per_row(sequences.top_k), top_p, fewest)
    if processors:
        kept = keep_typical(kept, processors.settings[TYPICAL_P], fewest)
        processors.record_masks(torch.where(sampled, kept, x) > -inf)
    output_length = per_row(sequences.forced) + per_row(sequences.step)
    noise = gumbel(per_row(sequences.seed), ids, output_length, per_row(sequences.beam))
    keys = torch.where(sampled, kept + noise, contenders)
    if may_sync:
        best = shortlist(keys, CANDIDATES)
        keys = keys.gather(1, best)
        ids = ids.gather(1, best)

    # The best keys are the draws.
    keys = F.pad(keys, (0, max(0, CANDIDATES - vocab)), value=-inf)
    ranked = keys.sort(dim=1, descending=True, stable=True)
    keys = ranked.values[:, :CANDIDATES]
    places = ranked.indices[:, :CANDIDATES]
    tokens = ids.gather(1, places.clamp_max(ids.shape[1] - 1))
    keys = torch.where(torch.arange(CANDIDATES, device=x.device) < per_row(sequences.draws), keys, -inf)
    scores = torch.where(has_beams, x, logprobs).gather(1, tokens)
    ends = tokens == per_row(sequences.stop)
    if processors:
        ends |= processors.ends(tokens)
    running = per_row(sequences.score)
    return Candidates(keys + running, scores + running, tokens.int(), logprobs.gather(1, tokens), ends.int())
