"""Decoding written the slow and obvious way, with transformers' filters.

Shares no code with ours.
"""

import math

import numpy as np
import torch
from transformers import RepetitionPenaltyLogitsProcessor, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper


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


def filtered(scores, seen, s):
    steps, fewest = ([RepetitionPenaltyLogitsProcessor(float(s.repetition_penalty))], min(s.num_beams, 2))
    if s.do_sample and s.temperature:
        steps.append(TemperatureLogitsWarper(float(s.temperature)))
        steps += [TopKLogitsWarper(s.top_k, min_tokens_to_keep=fewest)] if s.top_k else []
        steps += [TopPLogitsWarper(s.top_p, min_tokens_to_keep=fewest)] if s.top_p < 1 else []
    scores = scores[None].clone()
    for step in steps:
        scores = step(torch.tensor([seen], dtype=torch.long), scores)
    return scores[0]


def decode(model, prompt, s):
    """The tokens and their score. The early end that a length penalty of 0 allows is not used."""
    stop, beams = model.config.eos_token_id, s.num_beams
    live, ended = [([], 0.0)], []
    for step in range(s.max_new_tokens):
        logits = model(torch.tensor([prompt + tokens for tokens, _ in live])).logits[:, -1]
        offers = []
        for beam, (tokens, total) in enumerate(live):
            logprobs = logits[beam].log_softmax(0)
            scores = filtered(logprobs if beams > 1 else logits[beam], prompt + tokens, s).numpy()
            for token in np.flatnonzero(scores > -np.inf).tolist():
                key = total + float(scores[token])
                score = key if beams > 1 else total + float(logprobs[token])
                if s.do_sample and s.temperature:
                    key += noise(s.seed, token, step, beam)
                offers.append((key, score, [*tokens, token]))
        drawn = sorted(offers, key=lambda offer: -offer[0])[: 2 * beams if beams > 1 else 1]
        drawn.sort(key=lambda offer: -offer[1])
        divisor = (step + 1) ** s.length_penalty
        ended += [(tokens, score / divisor) for _, score, tokens in drawn[:beams] if tokens[-1] == stop]
        ended = sorted(ended, key=lambda end: -end[1])[:beams]
        live = [(tokens, score) for _, score, tokens in drawn if tokens[-1] != stop][:beams]
        if len(ended) == beams and ended[-1][1] >= drawn[0][1] / divisor:
            return ended[0]
    return max(ended + [(tokens, score / divisor) for tokens, score in live], key=lambda end: end[1])
