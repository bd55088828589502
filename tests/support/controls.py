"""Random requests for a vocabulary of 50, in which each control acts often."""

from tests.support import models
from ttsaccel.accel import Sampling


def random_controls(rng, chance=0.3, longest=16, beams=(1, 1, 2, 3)):
    def ids(*lengths):
        return [rng.randrange(50) for _ in range(rng.choice(lengths))]

    limit = rng.randint(2, longest)
    beams = rng.choice(beams)
    temperature = rng.choice([0, 0.8, 1.5])
    options = {
        "max_new_tokens": limit,
        "num_beams": beams,
        "temperature": temperature,
        "seed": rng.getrandbits(63),
        "top_k": rng.choice([0, 6, 30]),
        "top_p": rng.choice([0.8, 1]),
        "repetition_penalty": rng.choice([1, 2]),
        "length_penalty": rng.choice([0, 0, 1]),
    }
    controls = [
        {"min_new_tokens": rng.randint(1, limit)},
        {"eos_token_id": ids(0, 1, 2, 5)},
        {"stop_sequences": [ids(2) for _ in range(150)]},
        {"bad_words_ids": [ids(1), [models.STOP], *(ids(2, 2, 3) for _ in range(200))]},
        {"sequence_bias": [(ids(1, 2, 2), rng.uniform(-3, 5)) for _ in range(40)]},
        {"presence_penalty": rng.uniform(-2, 2)},
        {"frequency_penalty": rng.uniform(-1, 2)},
        {"typical_p": rng.choice([0.01, 0.5, 0.9])},
        {"typical_mass": rng.choice([0.01, 0.5, 0.9])},
        {"top_p_decay": 0.7, "top_p_min": rng.choice([0, 0.4]), "top_p_reset_id": rng.choice([None, *ids(3)])},
        {"diversity_rate": rng.uniform(0, 2) * (beams > 1)},
        {"num_return_sequences": rng.randint(1, 3 if beams == 1 and temperature else beams)},
        {"forced_prefix": ids(1, 5)},
        {"output_masks": True},
    ]
    for control in controls:
        if rng.random() < chance:
            options |= control
    return Sampling(**options)


def random_requests(rng, count, **options):
    """Every fourth uses no control."""
    settings = []
    for number in range(1, count + 1):
        overrides = {"chance": 0} if number % 4 == 0 else {}
        settings.append(random_controls(rng, **options | overrides))
    return [models.prompt(rng.randint(1, 20)) for _ in settings], settings


def outcome(result):
    """What must be equal, in a form that == takes."""
    return [
        (each.tokens, each.finish_reason, None if each.masks is None else each.masks.tolist())
        for each in result.sequences
    ]
