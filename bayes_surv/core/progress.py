"""A progress bar that shows only in a terminal or a notebook."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track


def tracked[T](items: Iterable[T], what: str, total: int, show: bool) -> Iterator[T]:
    """Yield `items`, with a bar on standard error if `show` is set and there are several."""
    console = Console(stderr=True)
    visible = show and total > 1 and (console.is_terminal or console.is_jupyter)
    yield from track(items, what, total, console=console, transient=True) if visible else items
