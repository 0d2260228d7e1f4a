"""The errors and the warning that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayes_surv.core.problems import Problems


class DataError(ValueError):
    """The data cannot be used as given. The message names the cause and the way out."""

    #: Every refused row, where the message names only the first few.
    problems: "Problems | None" = None


class ModelError(ValueError):
    """A model, an option, an analysis file or a saved fit cannot be used as given."""


class ConvergenceWarning(UserWarning):
    """A fit failed the convergence verdict, also after its retry."""


def did_you_mean(name: object, options: Iterable[object]) -> str:
    """Return a sentence that offers the option nearest to `name`, or lists the first few."""
    known = {str(option).casefold(): str(option) for option in options}
    if close := get_close_matches(str(name).casefold(), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    shown = ", ".join(map(repr, list(known.values())[:12]))
    return f"The choices are {shown}{', ...' if len(known) > 12 else ''}." if known else ""


def one_of[T](option: str, value: T, choices: Iterable[T]) -> T:
    """Return `value` if it is among `choices`; raise `ModelError` otherwise."""
    allowed = list(choices)
    if not any(type(value) is type(choice) and value == choice for choice in allowed):
        raise ModelError(f"Unknown {option} {value!r}. {did_you_mean(value, allowed)}")
    return value
