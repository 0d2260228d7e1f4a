"""The two marks that a formula can put around whole terms: tve(a), and (a | cluster).

Each is taken out of the text, which leaves plain brackets, so the terms have their usual names.
"""

from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from bayes_surv.core.errors import ModelError


def open_tve(text: str) -> tuple[str, list[str]]:
    """Return the formula with plain brackets for each `tve`, and the text inside each."""
    tokens = list(tokenize(text))
    inside = []
    for position, token in reversed(list(enumerate(tokens))):
        if token.kind is not Token.Kind.PYTHON or not token.token.startswith("tve("):
            continue
        start = token.source_start
        if not _is_summand(tokens, position, position) or not text.startswith("tve(", start):
            raise ModelError("tve() goes around whole terms, as in tve(a + a:b) + c.")
        inside.append(token.token[4:-1])
        parts = [own.token for own in tokenize(inside[-1])]
        if not parts or any(own.startswith((",", "tve(", "|")) for own in parts):
            raise ModelError(
                "tve() takes terms, and no option. The endpoint's `tve_cuts` sets its periods.",
                options=["tve_cuts"],
            )
        text = text[:start] + text[start + 3 :]
    return text, inside


def open_bars(text: str) -> tuple[str, list[str], str | None]:
    """Return the formula without each "| group", the text before each bar, and that group."""
    text = text.strip().removeprefix("~")
    tokens = list(tokenize(text))
    inside = []
    groups = set()
    for bar in reversed(range(len(tokens))):
        if tokens[bar].kind is not Token.Kind.OPERATOR or tokens[bar].token != "|":
            continue
        opening = _opening_bracket(tokens, bar)
        after = [own.kind for own in tokens[bar + 1 : bar + 3]]
        closed = after == [Token.Kind.NAME, Token.Kind.CONTEXT] and tokens[bar + 2].token == ")"
        if opening is None or not closed or not _is_summand(tokens, opening, bar + 2):
            raise ModelError(
                "An effect that varies by cluster is added in brackets, with one column after the "
                "bar, as in arm + (arm | trial)."
            )
        start, stop = tokens[opening].source_start + 1, tokens[bar].source_start
        inside.append(text[start:stop])
        if any(own.token.startswith("tve(") for own in tokens[opening:bar]):
            raise ModelError("An effect that varies in both ways is tve(arm) + (arm | trial).")
        groups.add(tokens[bar + 1].token)
        text = text[:stop] + text[tokens[bar + 2].source_start :]
    if len(groups) > 1:
        raise ModelError("Effects can vary by one column only, the model's cluster.")
    return text, inside, groups.pop() if groups else None


def _is_summand(tokens: list[Token], first: int, last: int) -> bool:
    """Tell whether some tokens are added to the rest of the formula, and joined to nothing."""
    before = {own.token for own in tokens[max(first - 1, 0) : first]}
    after = {own.token for own in tokens[last + 1 : last + 2]}
    return before <= {"+"} and after <= {"+", "-"}


def _opening_bracket(tokens: list[Token], position: int) -> int | None:
    depth = 0
    for before in reversed(range(position)):
        if tokens[before].kind is Token.Kind.CONTEXT:
            depth += 1 if tokens[before].token == ")" else -1
        if depth < 0:
            return before
    return None
