"""Where results go, such that no earlier result is lost unless that was asked for."""

import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Self

import pandas as pd

from bayes_surv.core.errors import ModelError
from bayes_surv.core.files import write_atomically
from bayes_surv.core.result import write_csv

_LEDGER = ".bayes-surv.json"


def free_path(given: Path | None, default: Path, overwrite: bool) -> Path:
    """Return where to write a file. A taken default is numbered; a taken `given` is refused."""
    if overwrite:
        return given or default
    if given is None:
        return next(path for path in _numbered(default, default.suffix) if not path.exists())
    if given.exists():
        raise ModelError(f"{given} exists. Choose another name, or pass --overwrite.")
    return given


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file that appears only once it is whole."""
    target = path.resolve()
    part = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        write_csv(table, part)
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


@dataclass
class Folder:
    """The folder of a run. A ledger in it lists the files that are ours to replace.

    Attributes
    ----------
    path : Path
    digest : str
        Identifies the analysis and its data.
    seed : int
    files : list of str
        What this run has written, or did before it was interrupted.
    stale : list of str
        The files of the run that this one overwrites. They go when its first result is ready.
    """

    path: Path
    digest: str
    seed: int
    files: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)

    @classmethod
    def claim(
        cls, given: Path | None, default: Path, overwrite: bool, digest: str, seed: int
    ) -> Self:
        """Return a new folder, the unfinished one of the same analysis, or one to overwrite."""
        for path in [given] if given else _numbered(default, ""):
            earlier = _read_ledger(path)
            files = earlier.get("files", [])
            if earlier.get("unfinished") == digest:
                return cls(path, digest, earlier["seed"], files)
            if overwrite or not (files if given else path.exists()):
                path.mkdir(parents=True, exist_ok=True)
                folder = cls(path, digest, seed, stale=files)
                if not files:
                    folder._note()
                return folder
        raise ModelError(
            f"{given} holds the results of an earlier run. Choose another folder, or replace "
            "them with --overwrite (overwrite=True)."
        )

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to go on if one of `names` is a file that no run wrote."""
        for name in names:
            if (self.path / name).exists() and name not in (*self.files, *self.stale):
                raise ModelError(
                    f"{self.path / name} is in the way, and no run wrote it, so it is never "
                    "replaced. Move it, or choose another folder."
                )

    def holds(self, name: str) -> bool:
        """Return whether this run wrote `name` before it was interrupted."""
        return name in self.files and (self.path / name).exists()

    def file(self, name: str) -> Path:
        """Enter `name` in the ledger, and return the path to write it to."""
        self.require_free([name])
        # The report goes first, so that it never stands beside the results of another run.
        while self.stale:
            (self.path / self.stale.pop()).unlink(missing_ok=True)
        self.files = list(dict.fromkeys([*self.files, name]))
        self._note()
        (self.path / name).parent.mkdir(exist_ok=True)
        return self.path / name

    def finish(self) -> None:
        """Mark the run as complete, so that no later one resumes it."""
        write_atomically(self.path / _LEDGER, json.dumps({"files": self.files}).encode())

    def _note(self) -> None:
        ledger = {"files": self.files, "unfinished": self.digest, "seed": self.seed}
        write_atomically(self.path / _LEDGER, json.dumps(ledger).encode())


def _numbered(path: Path, suffix: str) -> Iterator[Path]:
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name.removesuffix(suffix)}-{number}{suffix}")


def _read_ledger(folder: Path) -> dict:
    """Return the ledger, without entries outside the folder. A damaged one claims no file."""
    try:
        ledger = json.loads((folder / _LEDGER).read_bytes())
        inside = (n for n in ledger["files"] if folder.resolve() in (folder / n).resolve().parents)
        return ledger | {"files": list(inside)}
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return {}
