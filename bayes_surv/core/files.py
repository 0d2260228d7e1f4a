"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
from pathlib import Path


def write_atomically(path: str | Path, content: bytes | memoryview) -> Path:
    """Write a sibling file, flush it to the disk, and only then move it over `path`."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(target.parent)!r} does not exist.")
    sibling = target.with_name(f".{secrets.token_hex(8)}.part")
    # A file that its owner has made private stays private.
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
    try:
        with open(sibling, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        sibling.replace(target)
    finally:
        sibling.unlink(missing_ok=True)
    return Path(path)
