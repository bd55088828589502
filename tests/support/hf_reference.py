"""Decoding written the slow and obvious way, with transformers' filters.

Shares no code with ours.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from transformers import (
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
    TypicalLogitsWarper,
)


def philox(seed, token, step, beam):
    counter = [token, step, beam, 0]
    key = [seed % 2**32, seed // 2**32]
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * counter[0], 2**32)
        high1, low1 = divmod(0xCD9E8D57 * counter[2], 2**32)
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter[0]


def noise(seed, token, step, beam):
    return -math.log(-math.log((philox(seed, token, step, beam) // 512 + 0.5) / 2**23))


def ends_with(ids, tail):
    return len(tail) <= len(ids) and tuple(ids[len(ids) - len(tail) :]) == tuple(tail)


def filtered(scores, seen, sampling, output=(), banned=()):
    """`seen` is every id so far, and ends in `output`."""
    scores = scores[None].clone()
    fewest = min(sampling.num_beams, 2)
    for ids, amount in [*sampling.sequence_bias, *((ids, -math.inf) for ids in banned)]:
        if ends_with(seen, ids[:-1]):
            scores[0, ids[-1]] += amount
    scores = RepetitionPenaltyLogitsProcessor(float(sampling.repetition_penalty))(torch.tensor([seen]).long(), scores)
    for token in set(output):
        scores[0, token] -= sampling.presence_penalty + sampling.frequency_penalty * output.count(token)
    top_p = sampling.top_p
    for token in output:
        top_p = (
            sampling.top_p
            if token == sampling.top_p_reset_id
            else max(top_p * sampling.top_p_decay, sampling.top_p_min)
        )
    steps = []
    if sampling.typical_mass < 1:
        steps.append(TypicalLogitsWarper(sampling.typical_mass, min_tokens_to_keep=fewest))
    if sampling.do_sample and sampling.temperature:
        steps.append(TemperatureLogitsWarper(float(sampling.temperature)))
        if sampling.top_k:
            steps.append(TopKLogitsWarper(sampling.top_k, min_tokens_to_keep=fewest))
        if top_p < 1:
            steps.append(TopPLogitsWarper(top_p, min_tokens_to_keep=fewest))
        if sampling.typical_p < 1:
            steps.append(TypicalLogitsWarper(sampling.typical_p, min_tokens_to_keep=fewest))
    for step in steps:
        scores = step(None, scores)
    return scores[0]


class Beam(NamedTuple):
    tokens: list
    score: float
    masks: list
    stopped: bool = False


def search(model, prompt, sampling, bound="live"):
    """Every hypothesis, best first. The early end that a length penalty of 0 allows is not used."""
    stops = [model.config.eos_token_id] if sampling.eos_token_id is None else sampling.eos_token_id
    endings = [*((stop,) for stop in stops), *sampling.stop_sequences]
    beams = sampling.num_beams
    forced = list(sampling.forced_prefix)
    bad = [ids for ids in sampling.bad_words_ids if len(ids) > 1 or ids[0] not in stops]
    draws = min(32, beams * max(2, 1 + len({ids[-1] for ids in endings}))) if beams > 1 else 1
    prompt = prompt + forced
    live = [Beam([], 0.0, [])]
    ended = []
    for step in range(sampling.max_new_tokens):
        logits = model(torch.tensor([prompt + beam.tokens for beam in live])).logits[:, -1]
        candidates = []
        banned = bad + endings if step < sampling.min_new_tokens else bad
        for index, (tokens, total, masks, _) in enumerate(live):
            logprobs = logits[index].log_softmax(0)
            scores = logprobs if beams > 1 else logits[index]
            scores = filtered(scores, prompt + tokens, sampling, forced + tokens, banned).numpy()
            keys = {token: total + float(scores[token]) for token in np.flatnonzero(scores > -np.inf).tolist()}
            if sampling.do_sample and sampling.temperature:
                keys = {
                    token: key + noise(sampling.seed, token, len(forced) + step, index) for token, key in keys.items()
                }
            for rank, token in enumerate(sorted(keys, key=keys.get, reverse=True)[:draws]):
                score = total + float(scores[token] if beams > 1 else logprobs[token])
                stopped = any(ends_with([*prompt, *tokens, token], ids) for ids in endings)
                beam = Beam([*tokens, token], score, [*masks, scores > -np.inf], stopped)
                diversity_penalty = sampling.diversity_rate * rank
                candidates.append((keys[token] - diversity_penalty, score - diversity_penalty, beam))
        drawn = sorted(candidates, key=lambda candidate: -candidate[0])[:draws]
        drawn = [beam for *_, beam in sorted(drawn, key=lambda candidate: -candidate[1])]
        divisor = (step + 1) ** sampling.length_penalty
        ended += [beam._replace(score=beam.score / divisor) for beam in drawn[:beams] if beam.stopped]
        ended = sorted(ended, key=lambda beam: -beam.score)[:beams]
        live = [beam for beam in drawn if not beam.stopped][:beams]
        rivals = live if bound == "live" else drawn
        if not live or (len(ended) == beams and ended[-1].score >= max(beam.score for beam in rivals) / divisor):
            return ended
    return sorted(ended + [beam._replace(score=beam.score / divisor) for beam in live], key=lambda beam: -beam.score)


def decode(model, prompt, sampling):
    """The best tokens and their score."""
    return search(model, prompt, sampling)[0][:2]
