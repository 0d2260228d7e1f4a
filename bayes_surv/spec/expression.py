"""The arithmetic inside a formula, such as `log(dose + 1)`, as a tree of allowed operations.

The text is parsed and never executed: what is not translated here cannot happen.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from bayes_surv.components.component import must_be
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.core.limits import MAX_BASIS, MAX_FORMULA_NESTING, MAX_POWER

BACKTICKS = "Put a column name that holds spaces or signs in backticks, as in `OS (days)`."

# NumPy's functions. Each may also be written `np.log`.
_ELEMENTWISE = (
    "log",
    "log2",
    "log10",
    "log1p",
    "exp",
    "sqrt",
    "abs",
    "floor",
    "ceil",
    "minimum",
    "maximum",
)
# Functions of one argument, with their options in positional order.
_OPTIONS = {
    "I": (),
    "C": ("reference", "levels"),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound", "extrapolation"),
    "cr": ("df", "knots", "lower_bound", "upper_bound", "constraints", "extrapolation"),
    "ns": ("df", "knots", "lower_bound", "upper_bound", "extrapolation"),
}
# These give labels or several columns, so no arithmetic can be done on them.
_OUTERMOST = {"C", "poly", "bs", "cr", "ns"}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "logical_not",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
NUMPY_FUNCTIONS = frozenset({*_ELEMENTWISE, *_OPERATORS.values()})

QUOTED = re.compile(r"""`([^`]+)`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_MAX_DEPTH = 100


@dataclass(frozen=True)
class Column:
    """A column of the table."""

    name: str


@dataclass(frozen=True)
class Call:
    """A function or operator. `is_label` tests whether a column equals the option `label`."""

    function: str
    arguments: tuple["Expression", ...]
    options: dict[str, Any] = field(default_factory=dict)


type Expression = Column | Call | float


def parse_expression(text: str) -> Expression:
    """Translate one call or braced expression of a formula, or raise `ModelError`."""
    tree, names = _syntax_tree(text)
    try:
        expression = _translate(tree, names, outermost=True)
    except ModelError:
        check_brackets(text)  # The likelier cause, as in I(a > 1 & b > 2).
        raise
    if not any(columns_of(expression)):
        raise ModelError(f"{text!r} uses no column.")
    return expression


def check_brackets(text: str) -> None:
    """Refuse `a > 4 & b`, which R reads as `(a > 4) & b` and Python as `a > (4 & b)`."""
    # `and` and `or` bind as loosely as R's signs do.
    words = {"&": " and ", "|": " or "}
    loose = re.sub(f"{QUOTED.pattern}|[&|]", lambda found: words.get(found[0], found[0]), text)
    tree, names = _syntax_tree(text)
    meant = ast.unparse(_AsSigns().visit(_syntax_tree(loose)[0]))
    if meant != ast.unparse(tree):
        shown = re.sub(r"\b__\d+\b", lambda name: f"`{names.get(name[0])}`", meant)
        raise ModelError(f"Join comparisons with & or |, each in brackets: write {shown}.")


class _AsSigns(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda one, other: ast.BinOp(one, sign, other), map(self.visit, node.values))


def _syntax_tree(text: str) -> tuple[ast.expr, dict[str, str]]:
    """Return the tree, and the column for which each alias of a name in backticks stands."""
    if "__" in QUOTED.sub("", text) or "\\" in text:
        raise ModelError(f"{text!r} is not allowed. {BACKTICKS}")
    names: dict[str, str] = {}

    def alias(quoted: re.Match[str]) -> str:
        if quoted[1] is None:
            return quoted[0]
        name = f"__{len(names)}"
        names[name] = quoted[1]
        return f" {name} "

    try:
        tree = ast.parse(QUOTED.sub(alias, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ModelError(f"{text!r} is not a valid expression. {BACKTICKS}") from error
    _check_depth(tree)
    return tree, names


def columns_of(expression: Expression) -> Iterator[str]:
    """Yield the name of each column that an expression reads."""
    if isinstance(expression, Column):
        yield expression.name
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from columns_of(argument)


def plain_column(factor: Expression) -> str | None:
    """Return the column whose own values are a factor's levels, if there is one."""
    match factor:
        case Column(name) | Call("C", (Column(name),)):
            return name
    return None


def _check_depth(tree: ast.AST) -> None:
    stack = [(tree, 0, 0)]
    while stack:
        node, depth, calls = stack.pop()
        calls += isinstance(node, ast.Call)
        if depth > _MAX_DEPTH or calls > MAX_FORMULA_NESTING:
            raise ModelError(
                f"It nests more than {MAX_FORMULA_NESTING} calls or {_MAX_DEPTH} operations. "
                "Compute the value as a column instead."
            )
        stack += [(child, depth + 1, calls) for child in ast.iter_child_nodes(node)]


def _translate(node: ast.expr, names: dict[str, str], outermost: bool = False) -> Expression:
    operands: list[ast.expr]
    operator: ast.AST
    match node:
        case ast.Name(id=name):
            return Column(names.get(name, name))
        case ast.Constant(value=int() | float()):
            return float(_literal(node))
        case ast.Call():
            return _translate_call(node, names, outermost)
        case ast.Compare(
            left=ast.Name() as left,
            ops=[ast.Eq() | ast.NotEq() as test],
            comparators=[ast.Constant(value=str(label))],
        ):
            same = Call("is_label", (_translate(left, names),), {"label": label})
            return same if isinstance(test, ast.Eq) else Call("logical_not", (same,))
        case ast.Compare(ops=[operator]):
            operands = [node.left, *node.comparators]
        case ast.BinOp(op=operator):
            operands = [node.left, node.right]
        case ast.UnaryOp(op=operator):
            operands = [node.operand]
        case ast.Attribute():
            raise ModelError(
                "Attributes are not allowed. Inside a call, put a column name with a dot in "
                "backticks, as in log(`t.event`)."
            )
        case _:
            raise ModelError(f"{ast.unparse(node)!r} is not allowed.")
    if type(operator) not in _OPERATORS:
        raise ModelError(f"The operator in {ast.unparse(node)!r} is not allowed. A power is **.")
    if isinstance(operator, ast.Pow):
        _check_exponent(operands[1])
    return Call(_OPERATORS[type(operator)], tuple(_translate(part, names) for part in operands))


def _check_exponent(node: ast.expr) -> None:
    match node:
        case ast.BinOp(left=top, op=ast.Div(), right=bottom):
            parts = [_literal(top), _literal(bottom)]
        case _:
            parts = [_literal(node), 1]
    if not all(map(_is_number, parts)) or abs(parts[0]) > MAX_POWER * abs(parts[1]):
        raise ModelError(f"A power must be a number between -{MAX_POWER} and {MAX_POWER}.")


def _translate_call(node: ast.Call, names: dict[str, str], outermost: bool) -> Expression:
    written = ast.unparse(node.func)
    function = written.removeprefix("np.")
    if function in _ELEMENTWISE:
        arity = getattr(np, function).nin
        if node.keywords or len(node.args) != arity:
            raise ModelError(f"{written}() takes {arity} plain argument(s).")
        return Call(function, tuple(_translate(argument, names) for argument in node.args))
    if written not in _OPTIONS:
        choice = did_you_mean(written, [*_OPTIONS, *_ELEMENTWISE])
        raise ModelError(f"The function {written!r} is not allowed. {choice} {BACKTICKS}")
    if function in _OUTERMOST and not outermost:
        raise ModelError(f"{function}() cannot stand inside another call or a calculation.")
    allowed = _OPTIONS[function]
    given = dict(zip(allowed, node.args[1:], strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
    if len(given) != len(node.args) + len(node.keywords) - 1 or given.keys() - allowed:
        takes = f"the options {', '.join(allowed)}" if allowed else "no option"
        raise ModelError(f"{function}() takes one column, and {takes}.")
    options = {name: _option(name, value) for name, value in given.items()}
    if {"df", "knots"} <= options.keys():
        raise ModelError(f"{function}() takes `df` or `knots`, not both.")
    return Call(function, (_translate(node.args[0], names),), options)


def _option(name: str, node: ast.expr) -> Any:
    if name == "reference" and isinstance(node, ast.Call):
        inner = [*node.args, *(keyword.value for keyword in node.keywords)]
        if ast.unparse(node.func) in ("Treatment", "contr.treatment") and len(inner) == 1:
            node = inner[0]
    value = _literal(node)
    match name:
        case "reference":
            valid = not isinstance(value, list)
            wanted = "one level"
        case "levels":
            valid = isinstance(value, list) and bool(value)
            wanted = "a list of levels"
        case "knots":
            valid = (
                isinstance(value, list) and len(value) <= MAX_BASIS and all(map(_is_number, value))
            )
            wanted = f"up to {MAX_BASIS} numbers"
        case "df" | "degree":
            most = MAX_BASIS if name == "df" else MAX_POWER
            valid = type(value) is int and 1 <= value <= most
            wanted = f"from 1 to {most}"
        case "extrapolation":
            valid = value in ("clip", "extend")
            wanted = "'clip' or 'extend'"
        case "constraints":
            valid = value == "center"
            wanted = "'center'"
        case _:
            valid = _is_number(value)
            wanted = "a number, True or False"
    if not valid:
        raise must_be(f"`{name}`", wanted, value)
    return value


def _literal(node: ast.expr, nested: bool = False) -> Any:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Constant(value=int(number) | float(number)):
            if abs(number) < 1e300:
                return number
            raise ModelError("A number in it is too large.")
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as operand):
            return -_literal(operand)
        case ast.List(elts=items) | ast.Tuple(elts=items) if not nested:
            return [_literal(item, nested=True) for item in items]
    raise ModelError(f"Expected a plain number or quoted text in place of {ast.unparse(node)!r}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)  # `_literal` has refused any that is not finite.
