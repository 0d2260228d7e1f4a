"""Numbers rounded for a reader."""

import math


def coarse(value: float) -> str:
    """Return a number to three digits, or to four where it could be a year."""
    digits = 4 if 1000 <= abs(value) < 10_000 else 3
    return f"{float(f'{value:.{digits}g}'):.12g}"


def to_its_interval(middle: float, lower: float, upper: float) -> list[str]:
    """Return an estimate and its limits, with as many decimals as tell the limits apart.

    Limits that are equal are left out.
    """
    width = upper - lower
    if width <= 1e-12 * abs(middle) < math.inf:
        return [f"{middle:.4g}"]
    style = ".3g"
    if 1e-7 < width < 1e12:
        style = f"z,.{max(1 - math.floor(math.log10(width)), 2 if abs(middle) < 100 else 0)}f"
    return [format(value, style) for value in (middle, lower, upper)]


def with_interval(middle: float, lower: float, upper: float) -> str:
    """Return "1.20 (0.95 to 1.52)", or nothing if the estimate is missing."""
    if math.isnan(middle):
        return ""
    first, *limits = to_its_interval(middle, lower, upper)
    return f"{first} ({' to '.join(limits)})" if limits else first


def chance(probability: float) -> str:
    """Return a percentage that never claims certainty, which no set of draws can give."""
    if not 0.005 < probability < 0.995:
        return "over 99%" if probability > 0.5 else "under 1%"
    return f"{probability:.0%}"
