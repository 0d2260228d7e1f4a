"""Where results go, such that no earlier result is lost unless that was asked for."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from bayes_surv.core.errors import ModelError


def free_path(given: Path | None, default: Path, overwrite: bool) -> Path:
    """Return where to write a file. A taken default is numbered; a taken `given` is refused."""
    if overwrite:
        return given or default
    if given is None:
        return next(path for path in numbered(default, default.suffix) if not path.exists())
    if given.exists():
        raise ModelError(f"{given} exists. Choose another name, or pass --overwrite.")
    return given


def numbered(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield `path`, and then its namesakes with -2, -3 and so on before the `suffix`."""
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name.removesuffix(suffix)}-{number}{suffix}")
