"""Which plans are worth timing for a model on a card."""

import torch

from ttsaccel.accel import diagnosis
from ttsaccel.kernels import step_plan
from ttsaccel.kernels.step_plan import FUSED_NORM_ROWS, StepPlan, Tile, products_of
from ttsaccel.kernels.weights import Layer, Linear

ENOUGH_PROGRAMS = 128  # about one for each multiprocessor of a large card
HOPPER = (9, 0)
OLDEST_DEPENDENT_DRIVER = 545  # CUDA 12.3, the first whose graphs hold dependent launches


def fitting_tiles(linear: Linear) -> list[Tile]:
    return [tile for tile in step_plan.TILES if tile.fits(linear)]


def can_split(layer: Layer) -> bool:
    return all(fitting_tiles(linear) for linear in products_of(layer))


def usual_tiles(layer: Layer) -> tuple[Tile, ...]:
    """For each product, the first tile that makes enough programs, or else the one that makes the most."""
    tiles = []
    for linear in products_of(layer):
        fitting = fitting_tiles(linear)
        filling = [tile for tile in fitting if len(linear.weight) // tile.outputs >= ENOUGH_PROGRAMS]
        tiles.append(filling[0] if filling else min(fitting))
    return tuple(tiles)


def has_dependent_launches(device: torch.device) -> bool:
    if torch.cuda.get_device_capability(device) < HOPPER:
        return False
    card = diagnosis.first_card()
    return card is None or card.driver >= OLDEST_DEPENDENT_DRIVER


def usual_plans(layer: Layer, block: int, dependent_launches: bool) -> list[StepPlan]:
    """The plans with the usual tiles for a block of rows, the likeliest first, since time may run out."""
    tiles = usual_tiles(layer)
    plans = []
    for dependent in (True, False) if dependent_launches else (False,):
        for fused_norm in (True, False) if block <= FUSED_NORM_ROWS else (False,):
            for prefetch in (True, False):
                plans.append(StepPlan(tiles, fused_norm, prefetch, dependent))
    return plans


def with_other_tiles(plan: StepPlan, layer: Layer, product: int) -> list[StepPlan]:
    """The plans that differ from this one in the tile of one product."""
    plans = []
    for tile in fitting_tiles(products_of(layer)[product]):
        if tile != plan.tiles[product]:
            tiles = (*plan.tiles[:product], tile, *plan.tiles[product + 1 :])
            plans.append(plan._replace(tiles=tiles))
    return plans
