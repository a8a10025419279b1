"""The one setting that runs from off to full."""

from clickwise.errors import InputError

FULL_STRENGTH = 2.0
_FULL_SCALE = 100.0


def check_strength(strength: float) -> float:
    is_number = isinstance(strength, int | float) and not isinstance(strength, bool)
    if not is_number or not 0 <= strength <= FULL_STRENGTH:
        raise InputError(
            f"The strength must be from 0 (off) to 2 (full), not {strength!r}. The default is 1."
        )
    return strength


def strength_scale(strength: float) -> float:
    """The factor of the personal part: 0 is off, 1 as fitted, and at 2 the engine only breaks ties."""
    return strength if check_strength(strength) <= 1 else 1 / max(FULL_STRENGTH - strength, 1 / _FULL_SCALE)
