"""IndexTTS's two keywords for typical sampling, as the `typical_mass` of a `Sampling`."""

from collections.abc import Mapping
from typing import Any

from ttsaccel.errors import InputError
from ttsaccel.util import checks

DEFAULT_MASS = 0.9


def mass_of(keywords: Mapping[str, Any]) -> float:
    """Reads `typical_sampling` and `typical_mass`.

    Args:
        keywords: Those of a call. Either of the two may be absent.

    Returns:
        The probability mass to keep, which is 1 if typical sampling is off.

    Raises:
        InputError: A value is bad, or `typical_mass` was changed with no word on `typical_sampling`.
    """
    wanted = keywords.get("typical_sampling", False)
    mass = keywords.get("typical_mass", DEFAULT_MASS)
    checks.flag("typical_sampling", wanted)
    checks.number("typical_mass", mass, 1e-6, 1)
    if mass != DEFAULT_MASS and "typical_sampling" not in keywords:
        raise InputError("typical_mass needs typical_sampling.", param="typical_mass")
    return mass if wanted else 1.0
