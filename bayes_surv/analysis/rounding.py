"""A covariate's value as results quote it: too coarse to be one subject's own."""


def coarse(value: float) -> str:
    """Return a number to three digits, or to four where it could be a year."""
    digits = 4 if 1000 <= abs(value) < 10_000 else 3
    return f"{float(f'{value:.{digits}g}'):.12g}"
