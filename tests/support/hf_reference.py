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
    counter, key = [token, step, beam, 0], [seed % 2**32, seed // 2**32]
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


def filtered(scores, seen, s, output=(), banned=()):
    """`seen` is every id so far, and ends in `output`."""
    scores, fewest = scores[None].clone(), min(s.num_beams, 2)
    for ids, amount in [*s.sequence_bias, *((ids, -math.inf) for ids in banned)]:
        if ends_with(seen, ids[:-1]):
            scores[0, ids[-1]] += amount
    scores = RepetitionPenaltyLogitsProcessor(float(s.repetition_penalty))(torch.tensor([seen]).long(), scores)
    for token in set(output):
        scores[0, token] -= s.presence_penalty + s.frequency_penalty * output.count(token)
    top_p = s.top_p
    for token in output:
        top_p = s.top_p if token == s.top_p_reset_id else max(top_p * s.top_p_decay, s.top_p_min)
    steps = [TypicalLogitsWarper(s.typical_mass, min_tokens_to_keep=fewest)] if s.typical_mass < 1 else []
    if s.do_sample and s.temperature:
        steps.append(TemperatureLogitsWarper(float(s.temperature)))
        steps += [TopKLogitsWarper(s.top_k, min_tokens_to_keep=fewest)] if s.top_k else []
        steps += [TopPLogitsWarper(top_p, min_tokens_to_keep=fewest)] if top_p < 1 else []
        steps += [TypicalLogitsWarper(s.typical_p, min_tokens_to_keep=fewest)] if s.typical_p < 1 else []
    for step in steps:
        scores = step(None, scores)
    return scores[0]


class Beam(NamedTuple):
    tokens: list
    score: float
    masks: list
    stopped: bool = False


def search(model, prompt, s, bound="live"):
    """Every hypothesis, best first. The early end that a length penalty of 0 allows is not used."""
    stops = [model.config.eos_token_id] if s.eos_token_id is None else s.eos_token_id
    endings, beams, forced = [*((stop,) for stop in stops), *s.stop_sequences], s.num_beams, list(s.forced_prefix)
    bad = [ids for ids in s.bad_words_ids if len(ids) > 1 or ids[0] not in stops]
    draws = min(32, beams * max(2, 1 + len({ids[-1] for ids in endings}))) if beams > 1 else 1
    prompt, live, ended = prompt + forced, [Beam([], 0.0, [])], []
    for step in range(s.max_new_tokens):
        logits = model(torch.tensor([prompt + beam.tokens for beam in live])).logits[:, -1]
        offers, banned = [], bad + endings * (step < s.min_new_tokens)
        for index, (tokens, total, masks, _) in enumerate(live):
            logprobs = logits[index].log_softmax(0)
            scores = logprobs if beams > 1 else logits[index]
            scores = filtered(scores, prompt + tokens, s, forced + tokens, banned).numpy()
            keys = {token: total + float(scores[token]) for token in np.flatnonzero(scores > -np.inf).tolist()}
            if s.do_sample and s.temperature:
                keys = {token: key + noise(s.seed, token, len(forced) + step, index) for token, key in keys.items()}
            for rank, token in enumerate(sorted(keys, key=keys.get, reverse=True)[:draws]):
                score = total + float(scores[token] if beams > 1 else logprobs[token])
                stopped = any(ends_with([*prompt, *tokens, token], ids) for ids in endings)
                beam, handicap = (
                    Beam([*tokens, token], score, [*masks, scores > -np.inf], stopped),
                    s.diversity_rate * rank,
                )
                offers.append((keys[token] - handicap, score - handicap, beam))
        drawn = sorted(offers, key=lambda offer: -offer[0])[:draws]
        drawn = [beam for *_, beam in sorted(drawn, key=lambda offer: -offer[1])]
        divisor = (step + 1) ** s.length_penalty
        ended += [beam._replace(score=beam.score / divisor) for beam in drawn[:beams] if beam.stopped]
        ended = sorted(ended, key=lambda beam: -beam.score)[:beams]
        live = [beam for beam in drawn if not beam.stopped][:beams]
        rivals = live if bound == "live" else drawn
        if not live or (len(ended) == beams and ended[-1].score >= max(beam.score for beam in rivals) / divisor):
            return ended
    return sorted(ended + [beam._replace(score=beam.score / divisor) for beam in live], key=lambda beam: -beam.score)


def decode(model, prompt, s):
    """The best tokens and their score."""
    return search(model, prompt, s)[0][:2]
