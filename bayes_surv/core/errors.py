"""The errors and the warning that users meet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class AdvisingError(Exception):
    """An error or a warning whose message may name keywords of the Python interface.

    Attributes
    ----------
    options : tuple of str
        Those keywords, so that a command or an analysis file can say where it takes each.
    """

    #: The `Problems` that raised it, if any: every refused row, where the message names a few.
    problems: Any = None

    def __init__(self, *args: object, options: Iterable[str] = ()) -> None:
        super().__init__(*args)
        self.options = tuple(dict.fromkeys(options))


class DataError(AdvisingError, ValueError):
    """The data cannot be used as given. The message names the cause and the way out."""


class ModelError(AdvisingError, ValueError):
    """A model, an option, an analysis file or a saved fit cannot be used as given."""


class ConvergenceWarning(UserWarning):
    """A fit failed the convergence verdict, also after its retry."""


@contextmanager
def errors_led_by(words: str) -> Iterator[None]:
    """Put some `words`, such as "In the log: ", before the message of a data or model error."""
    try:
        yield
    except (DataError, ModelError) as error:
        error.args = (f"{words}{error}",)
        raise


def did_you_mean(name: object, options: Iterable[object]) -> str:
    """Return a sentence that offers the option nearest to `name`, or lists the first few."""
    known = {str(option).casefold(): str(option) for option in options}
    if close := get_close_matches(str(name).casefold(), known, n=1):
        return f"Did you mean {known[close[0]]!r}?"
    shown = [repr(option) for option in list(known.values())[:12]]
    if len(known) > len(shown):
        shown.append("...")
    return f"The choices are {', '.join(shown)}." if known else ""


def one_of[T](option: str, value: T, choices: Iterable[T]) -> T:
    """Return `value` if it is among `choices`; raise `ModelError` otherwise."""
    allowed = list(choices)
    if not any(type(value) is type(choice) and value == choice for choice in allowed):
        raise ModelError(f"Unknown {option} {value!r}. {did_you_mean(value, allowed)}")
    return value
