"""What commands say on standard error, and the statuses with which they then exit."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.text import Text

import bayes_surv as bs

NOT_CONVERGED = 3
_INTERRUPTED = 130
#: The notes that this command has printed. One can come as a warning and again with a result.
told_notes: set[str] = set()


def tell(label: str, colour: str, message: object) -> None:
    """Print to standard error. As `Text`, a user's "[red]" is never read as markup."""
    text = Text.assemble((f"{label}: ", f"bold {colour}"), str(message))
    Console(stderr=True, soft_wrap=True).print(text)


def tell_notes(*notes: str) -> None:
    """Print each note, unless the command has already done so."""
    for note in notes:
        if note not in told_notes:
            told_notes.add(note)
            tell("Note", "yellow", note)


def require_convergence(fit: "bs.Fit") -> None:
    """Exit with the verdict of a fit that did not converge."""
    if not fit.diagnostics().passed:
        tell("Error", "red", fit.diagnostics().verdict)
        raise typer.Exit(NOT_CONVERGED)


@contextmanager
def interruptible(advice: str = "") -> Iterator[None]:
    """Answer Ctrl-C with a line, and no traceback."""
    try:
        yield
    except KeyboardInterrupt:
        tell("Interrupted", "yellow", f"No file was left half written.{advice}")
        raise typer.Exit(_INTERRUPTED) from None
