"""Numbers and names as a reader wants them."""

import math
from collections import Counter
from collections.abc import Iterable

from bayes_surv.data.design import Encoding
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.report.levels import indicator_terms, plain_column
from bayes_surv.spec.formula import parse_formula

ABSENT = "–"


def fixed(value: float, decimals: int = 2) -> str:
    """Return a number with a set number of decimals, or a dash if it is missing."""
    return ABSENT if math.isnan(value) else f"{value:z,.{decimals}f}"


def interval(middle: float, lower: float, upper: float) -> str:
    """Return "1.20 (0.95 to 1.52)", with as many decimals as tell the limits apart."""
    width = upper - lower
    if width == 0:
        return f"{middle:.4g}"
    if not 1e-7 < width < 1e12:
        return f"{middle:.3g} ({lower:.3g} to {upper:.3g})"
    decimals = max(1 - math.floor(math.log10(width)), 2 if abs(middle) < 100 else 0)
    return "{} ({} to {})".format(*(fixed(own, decimals) for own in (middle, lower, upper)))


def chance(probability: float) -> str:
    """Return a percentage that never claims certainty, which no set of draws can give."""
    if not 0.005 < probability < 0.995:
        return "over 99%" if probability > 0.5 else "under 1%"
    return f"{probability:.0%}"


def counted(number: int, noun: str) -> str:
    """Return "1 cluster" or "1,200 clusters"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(words: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def term_names(resolved: ResolvedModel) -> dict[str, str]:
    """Return words such as "arm: B against A" for each term that compares two levels."""
    names: dict[str, str] = {}
    for encoding in resolved.encodings:
        factors = parse_formula(encoding.formula).factors
        for factor, levels in encoding.learned.levels.items():
            name = plain_column(factors[factor]) or factor
            names |= {
                f"{factor}[T.{level}]": f"{name}: {level} against {levels[0]}"
                for level in levels[1:]
            }
        for term in indicator_terms(encoding) & factors.keys():
            if plain_column(factors[term]):
                names[term] = f"{term}: 1 against 0"
    return names


def whole_effects(encoding: Encoding) -> set[str]:
    """Return the terms that carry their covariate's whole effect: no interaction, and no curve."""
    formula = parse_formula(encoding.formula)
    reads = dict(zip(formula.terms, formula.reads, strict=True))
    uses = Counter(name for names in reads.values() for name in names)
    alone = [t[0] for t, names in reads.items() if len(t) == 1 and all(uses[n] == 1 for n in names)]
    levels = encoding.learned.levels
    named = {f"{factor}[T.{level}]" for factor in alone for level in levels.get(factor, ())}
    return named.union(alone).intersection(encoding.terms)
