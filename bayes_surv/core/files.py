"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def write_atomically(path: str | Path, content: bytes | memoryview) -> Path:
    """Write `content` to `path`, which keeps its earlier content unless all is written."""
    with replacing(path) as file:
        file.write(content)
    return Path(path)


@contextmanager
def replacing(path: str | Path) -> Iterator[IO[bytes]]:
    """Open a sibling file, and move it over `path` once it is written and flushed to the disk."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # A pipe or a device must not be replaced.
        with given.open("wb") as file:
            yield file
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(target.parent)!r} does not exist.")
    sibling = sibling_of(target, secrets.token_hex(8))
    # A file that its owner has made private stays private.
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
    try:
        with open(sibling, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        sibling.replace(target)
    except OSError as error:
        raise naming(error, path) from None
    finally:
        if sibling.exists():
            sibling.unlink()


def naming(error: OSError, path: str | Path) -> OSError:
    """Return `error` as one about `path`, the file that the user knows."""
    return OSError(error.errno, error.strerror, str(path)) if error.strerror else error


def remove_siblings(folder: Path, pattern: str) -> None:
    """Delete what killed processes left while writing the files that match a glob `pattern`."""
    for sibling in list(folder.glob(str(sibling_of(Path(pattern), "?" * 16)))):
        sibling.unlink()


def sibling_of(target: Path, token: str) -> Path:
    """Return the hidden file in which `target` is written, before it gets its name."""
    return target.with_name(f".{target.name[:40]}.{token}.part")
