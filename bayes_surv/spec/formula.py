"""Parse a formula into its terms, and refuse whatever is not on the allow-list.

formulaic supplies the grammar and the algebra of terms. It would run the calls in a formula as
Python code, so it sees only placeholders, and `expression` translates the calls. The marks
around whole terms, tve(a), (a | cluster) and (1 | group), first become plain brackets, so that
those terms keep their usual names.
"""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import ASTNode, Token

from bayes_surv.core.columns import is_among
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import (
    MAX_FORMULA_LENGTH,
    MAX_FORMULA_NESTING,
    MAX_FORMULA_TERMS,
    MAX_INTERACTION,
)
from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.spec.expression import (
    BACKTICKS,
    QUOTED,
    Call,
    Column,
    Expression,
    check_brackets,
    columns_of,
    parse_expression,
)

_OPERATOR = re.compile(r"[+\-*/:^]+|in")
_NO_RESPONSE = (
    "A formula has no response. Give only the covariates, as in 'age + arm'; the endpoint's "
    "`time` and `event` name the outcome."
)
_CLUSTER = "Name the grouping column with the model's `cluster=`, which adds a frailty."
_STRATA = "Name the column with the endpoint's `strata=`."
_OPTIONS = {_CLUSTER: ["cluster"], _STRATA: ["strata"]}
_HINTS = {
    "~": _NO_RESPONSE,
    "|": "A term with a bar goes in brackets, as in (1 | site) or (arm | trial).",
}
# R's special terms, whose nearest allowed name would mislead.
_FROM_R = {
    "Surv": _NO_RESPONSE,
    "strata|strat": _STRATA,
    r"cluster|frailty(\.\w+)?": _CLUSTER,
    r"(as\.)?factor|relevel": 'For categories write C(g), or C(g, "reference level").',
    "tt": "For an effect that changes with time write tve(x).",
    "rcs|pspline": "For a natural spline write ns(x, df=3).",
}
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)


@dataclass(frozen=True, eq=False)
class Formula:
    """A checked formula.

    Attributes
    ----------
    terms : tuple of tuple of str
        Each term's factors, in the order written, with main effects before interactions.
    factors : dict
        What each factor computes, by its label.
    varying : frozenset
        The factors of each term that stands inside `tve`, so that its effect changes with time.
    by_cluster : frozenset
        The factors of each term before a bar, as in ``(arm | trial)``, which varies by `group`.
    group : str or None
    groupings : tuple of tuple of str
        The columns of each term such as ``(1 | site)``. ``(1 | a/b)`` gives (a,) and then (a, b).
    """

    terms: tuple[tuple[str, ...], ...]
    factors: dict[str, Expression]
    varying: frozenset[frozenset[str]] = frozenset()
    by_cluster: frozenset[frozenset[str]] = frozenset()
    group: str | None = None
    groupings: tuple[tuple[str, ...], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that the formula reads."""
        names = (name for factor in self.factors.values() for name in columns_of(factor))
        return tuple(dict.fromkeys(names))

    @property
    def reads(self) -> list[set[str]]:
        """The names of the columns that each term reads."""
        factors = {label: set(columns_of(factor)) for label, factor in self.factors.items()}
        return [set().union(*(factors[label] for label in term)) for term in self.terms]

    @property
    def is_plain(self) -> bool:
        """Whether each effect is one number, for all times and groups."""
        return not (self.varying or self.group or self.groupings)

    def terms_with(self, column: str) -> list[tuple[str, ...]]:
        """Return the terms that read a column."""
        pairs = zip(self.terms, self.reads, strict=True)
        return [term for term, reads in pairs if is_among(column, reads)]


def quoted(name: object) -> str:
    """Return a column's name as a formula must spell it."""
    return str(name) if str(name).isidentifier() else f"`{name}`"


def added(*formulas: str) -> str:
    """Return the formula with the terms of several."""
    return " + ".join(text for text in formulas if text != "1") or "1"


def write_formula(formula: Formula, terms: Iterable[tuple[str, ...]] | None = None) -> str:
    """Return the text of a formula's groupings, and of the given terms or else its own."""

    def factor(label: str) -> str:
        if isinstance(formula.factors[label], Column):
            return quoted(label)
        # formulaic takes the braces off an expression such as {a + b}.
        return label if _is_call(label) else f"{{{label}}}"

    written = []
    by_cluster = []
    for term in formula.terms if terms is None else terms:
        text = ":".join(map(factor, term))
        written.append(f"tve({text})" if frozenset(term) in formula.varying else text)
        if frozenset(term) in formula.by_cluster:
            by_cluster.append(text)
    if by_cluster:
        written.append(f"({' + '.join(by_cluster)} | {quoted(formula.group)})")
    written += [f"(1 | {':'.join(map(quoted, columns))})" for columns in formula.groupings]
    return " + ".join(written) or "1"


def parse_formula(text: str) -> Formula:
    """Return the terms of an allowed formula, or raise `ModelError`. Nothing in it is run."""
    if not isinstance(text, str):
        raise ModelError(f"A formula is text, such as 'age + arm'; got a {type(text).__name__}.")
    if len(text) > MAX_FORMULA_LENGTH:
        raise ModelError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_FORMULA_LENGTH:,}."
        )
    try:
        return _parse(text)
    except ModelError as error:
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        raise ModelError(
            f"Cannot use the formula {shown!r}. {error}", options=error.options
        ) from None


def check_meaning(text: str) -> None:
    """Raise `ModelError` if an allowed formula would not fit what its writer meant.

    Only a new fit is held to this: a saved one predicts with the terms that it was fitted to.
    """
    skeleton, factors, labels = _set_factors_aside(_open_tve(_open_bars(text).plain)[0])
    for label, factor in factors.items():
        if isinstance(factor, Call):
            check_brackets(label)
    if "-" not in skeleton:
        return

    def terms_of(node: ASTNode, parts: list[Any]) -> Any:
        for term in parts[-1] if node.operator.symbol == "-" else ():
            name = ":".join(labels[each.expr] for each in term.factors if each.expr in labels)
            if name and (len(parts) == 1 or term not in parts[0]):
                raise ModelError(
                    f"The formula removes {name!r}, which is not among the terms before it. "
                    f"{BACKTICKS} Arithmetic belongs inside I(), as in I(a - b)."
                )
        return node.operator.to_terms(*parts, context={})

    _evaluate(_PARSER.get_ast(skeleton), Token.to_terms, terms_of)


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    for pattern, hint in _FROM_R.items():
        call = re.search(rf"(?<![\w.])({pattern}) *\(", QUOTED.sub("", text))
        if call:
            raise ModelError(f"{call[1]}() belongs to R. {hint}", options=_OPTIONS.get(hint, ()))
    try:
        plain, before_bars, group, groupings = _open_bars(text)
        plain, inside_tve = _open_tve(plain)
        skeleton, factors, labels = _set_factors_aside(plain)
        tree = _PARSER.get_ast(skeleton)
        _evaluate(tree, lambda _: 1, _most_terms)
        expanded = _PARSER.get_terms_from_ast(tree, context={}).root
    except ModelError:
        raise
    # formulaic lets built-in errors through for some malformed formulas, such as "1 / -a".
    except (FormulaicError, TypeError, ValueError, LookupError, StopIteration) as error:
        raise ModelError(f"Check its operators, numbers and brackets. {BACKTICKS}") from error
    terms: dict[frozenset[str], tuple[str, ...]] = {}
    for term in expanded:
        names = [factor.expr for factor in term.factors if factor.expr != "1"]
        if not set(names) <= labels.keys():
            raise ModelError("Arithmetic belongs inside I(), as in I(2 * dose).")
        if len(names) > MAX_INTERACTION:
            raise ModelError(f"An interaction may join at most {MAX_INTERACTION} factors.")
        if names:
            terms.setdefault(frozenset(names), tuple(labels[name] for name in names))
    ordered = tuple(sorted(terms.values(), key=len))
    varying, by_cluster = (
        frozenset(map(frozenset, ordered))
        & {frozenset(term) for part in marked for term in _parse(part).terms}
        for marked in (inside_tve, before_bars)
    )
    if before_bars and not by_cluster:
        raise ModelError("Before a bar comes 1, as in (1 | site), or a term, as in (arm | trial).")
    used = {label: factors[label] for term in ordered for label in term}
    return Formula(ordered, used, varying, by_cluster, group, groupings)


def _open_tve(text: str) -> tuple[str, list[str]]:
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
        parts = [part.token for part in tokenize(inside[-1])]
        if not parts or any(part.startswith((",", "tve(", "|")) for part in parts):
            raise ModelError(
                "tve() takes terms, and no option. The endpoint's `tve_cuts` sets its periods.",
                options=["tve_cuts"],
            )
        text = text[:start] + text[start + 3 :]
    return text, inside


class _Bars(NamedTuple):
    """A formula without each "| group", the text before the bars, and what comes after them."""

    plain: str
    before: list[str]
    group: str | None
    groupings: tuple[tuple[str, ...], ...]


def _open_bars(text: str) -> _Bars:
    text = text.strip().removeprefix("~")
    tokens = list(tokenize(text))
    inside = []
    groups = set()
    groupings: list[tuple[str, ...]] = []
    for bar in reversed(range(len(tokens))):
        if tokens[bar].kind is not Token.Kind.OPERATOR or tokens[bar].token != "|":
            continue
        opening = _opening_bracket(tokens, bar)
        after = list(
            takewhile(lambda token: token.kind is not Token.Kind.CONTEXT, tokens[bar + 1 :])
        )
        closing = bar + 1 + len(after)
        closed = closing < len(tokens) and tokens[closing].token == ")"
        if opening is None or not closed or not _is_summand(tokens, opening, closing):
            raise ModelError("A term with a bar is added in brackets, as in arm + (1 | site).")
        start, stop = tokens[opening].source_start + 1, tokens[bar].source_start
        named = _groupings(after)
        if text[start:stop].strip() == "1":
            groupings[:0] = named
        elif len(after) > 1:
            raise ModelError("An effect varies by one column, as in arm + (arm | trial).")
        elif any(token.token.startswith("tve(") for token in tokens[opening:bar]):
            raise ModelError("An effect that varies in both ways is tve(arm) + (arm | trial).")
        else:
            inside.append(text[start:stop])
            groups.add(after[0].token)
        text = text[:stop] + text[tokens[closing].source_start :]
    if len(groups) > 1:
        raise ModelError("Effects can vary by one column only, the model's cluster.")
    return _Bars(text, inside, groups.pop() if groups else None, tuple(dict.fromkeys(groupings)))


def _groupings(tokens: list[Token]) -> list[tuple[str, ...]]:
    """Return the columns of each grouping that the text after a bar spells, the outer one first."""
    names, joins = tokens[::2], [*(token.token for token in tokens[1::2]), "/"]
    plain = all(name.kind is Token.Kind.NAME for name in names)
    if not plain or len(names) != len(joins) or not set(joins) <= {"/", ":"}:
        raise ModelError(
            "After a bar come columns, joined by / or :, as in (1 | region/site). Crossed groups "
            "each have a term, as in (1 | site) + (1 | surgeon)."
        )
    columns = [name.token for name in names]
    return [tuple(dict.fromkeys(columns[: j + 1])) for j, join in enumerate(joins) if join == "/"]


def _is_summand(tokens: list[Token], first: int, last: int) -> bool:
    """Tell whether some tokens are added to the rest of the formula, and joined to nothing."""
    padded = ["+", *(token.token for token in tokens), "+"]
    return padded[first] == "+" and padded[last + 2] in ("+", "-")


def _opening_bracket(tokens: list[Token], position: int) -> int | None:
    depth = 0
    for before in reversed(range(position)):
        if tokens[before].kind is Token.Kind.CONTEXT:
            depth += 1 if tokens[before].token == ")" else -1
        if depth < 0:
            return before
    return None


def _is_call(label: str) -> bool:
    tokens = list(tokenize(label))
    return len(tokens) == 1 and tokens[0].kind is Token.Kind.PYTHON


def _set_factors_aside(text: str) -> tuple[str, dict[str, Expression], dict[str, str]]:
    """Return the formula with f0, f1, ... for its factors, those by label, and each one's label."""
    factors: dict[str, Expression] = {}
    placeholders: dict[str, str] = {}
    pieces = []
    depth = 0
    for token in tokenize(text):
        piece = token.token
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            factor = _factor(token, quoted=text[token.source_start] == "`")
            if factors.setdefault(piece, factor) != factor:
                raise ModelError(f"{piece!r} stands for both a column and a calculation.")
            piece = placeholders.setdefault(piece, f"f{len(placeholders)}")
        elif token.kind is Token.Kind.OPERATOR and _OPERATOR.fullmatch(piece):
            piece = "%in%" if piece == "in" else piece
        elif piece in ("(", ")"):
            depth += 1 if piece == "(" else -1
            if depth > MAX_FORMULA_NESTING:
                raise ModelError(f"It nests more than {MAX_FORMULA_NESTING} brackets.")
        elif token.kind is not Token.Kind.VALUE or not re.fullmatch(r"0|[1-9][0-9]?", piece):
            raise ModelError(f"{piece!r} is not allowed there. {_HINTS.get(piece[0], BACKTICKS)}")
        pieces.append(piece)
    return " ".join(pieces), factors, {name: label for label, name in placeholders.items()}


def _factor(token: Token, quoted: bool) -> Expression:
    if token.kind is Token.Kind.PYTHON:
        with PROCESS_LOCK, warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return parse_expression(token.token)
    if not quoted and re.search(r"(^|\.)__", token.token):
        raise ModelError(f"Attributes such as {token.token!r} are not allowed. {BACKTICKS}")
    return Column(token.token)


def _evaluate(tree: Any, of_leaf: Callable[..., Any], of_node: Callable[..., Any]) -> None:
    """Work out each node from its arguments' values. A long sum is too deep for recursion."""
    nodes = [tree]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    values: dict[int, Any] = {}
    for node in reversed(nodes):
        if isinstance(node, ASTNode):
            values[id(node)] = of_node(node, [values[id(part)] for part in node.args])
        else:
            values[id(node)] = of_leaf(node)


def _most_terms(node: ASTNode, sizes: list[int]) -> int:
    """Bound the number of an operation's terms without expanding it, which could take for ever."""
    size = sum(sizes)
    work = 0
    match node.operator.symbol:
        case ":":
            size = math.prod(sizes)
        case "*":
            size += math.prod(sizes)
        case "**" | "^":
            _, power = node.args
            order = str(power) if isinstance(power, Token) else ""
            if not order.isdigit() or int(order) > MAX_INTERACTION:
                raise ModelError(
                    f"** gives interactions up to an order from 1 to {MAX_INTERACTION}. "
                    "For a power, write I(x**2)."
                )
            size = sum(math.comb(sizes[0], k + 1) for k in range(int(order)))
            work = sizes[0] ** int(order)
    # One more for the intercept, which the parser adds.
    if size > MAX_FORMULA_TERMS + 1 or work > 10 * MAX_FORMULA_TERMS:
        raise ModelError(f"It expands to more than {MAX_FORMULA_TERMS:,} terms.")
    return size
