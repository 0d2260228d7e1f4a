"""The folder of a run, which never holds parts of two runs, and never loses the earlier one.

A ledger lists the files that a run wrote. A run that overwrites another is first written whole to
the subfolder `_NEW`. Then the earlier files move to `_OLD`, and the new ones into their place. No
system swaps several files at once, but this way one of the runs is whole in one directory at every
instant. The report leaves first and arrives last, and its arrival decides: `_settle` undoes a swap
that stopped before it, and completes one that stopped after it.
"""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bayes_surv.core.errors import ModelError
from bayes_surv.core.files import naming, remove_siblings, write_atomically
from bayes_surv.workflow.output import numbered

REPORT = "report.html"
REFITS = "refits"
_LEDGER = ".bayes-surv.json"
_LOCK = ".bayes-surv.lock"
_NEW = ".bayes-surv-new"
_OLD = ".bayes-surv-old"


@dataclass
class Folder:
    """A folder that one run has claimed.

    Attributes
    ----------
    path : Path
    work : Path
        Where the files are written: `path` itself, unless that holds an earlier run.
    digest : str
        Identifies the analysis and its data.
    seed : int
    files : list of str
        What this run has written, or did before it was interrupted.
    """

    path: Path
    work: Path
    digest: str
    seed: int
    files: list[str]

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to go on if one of `names` is taken by something that no run wrote."""
        ours = _files(self.path)
        for name in names:
            place = self.path / name
            if place.exists() and not (name in ours and place.is_file()):
                raise ModelError(
                    f"{place} is in the way, and no run wrote it, so it is never replaced. "
                    "Move it, or choose another folder."
                )

    def holds(self, name: str) -> bool:
        """Return whether this run wrote `name` before it was interrupted."""
        return name in self.files and (self.work / name).exists()

    def file(self, name: str) -> Path:
        """Enter `name` in the ledger, and return the path to write it to."""
        self.require_free([name])
        place = self.work / name
        place.parent.mkdir(parents=True, exist_ok=True)
        self.files = list(dict.fromkeys([*self.files, name]))
        self._note()
        return place

    def _note(self) -> None:
        _write_ledger(self.work, files=self.files, unfinished=self.digest, seed=self.seed)

    def _finish(self) -> None:
        path, work = self.path, self.work
        if work == path:
            _write_ledger(path, files=self.files)
            return
        self.require_free(self.files)
        old = path / _OLD
        old.mkdir()
        try:
            _move(reversed(_files(path)), path, old)
            _move(_files(work), work, path)
        finally:
            _settle(path)

    def _abandon(self) -> None:
        """Delete what an overwriting run has written, except for the fits that it can resume."""
        path, work = self.path, self.work
        if work == path or (path / _OLD).exists():
            return
        for entry in list(work.iterdir()):
            if entry.is_dir():
                shutil.rmtree(entry)
            elif entry.suffix not in (".nc", ".json"):  # the fits, their steps and the ledger
                entry.unlink()
        if not any(work.glob("*.nc")):
            shutil.rmtree(work)


@contextmanager
def claim(
    given: Path | None, default: Path, overwrite: bool, digest: str, seed: int
) -> Iterator[Folder]:
    """Hold a new folder, the unfinished one of the same analysis, or one to overwrite.

    The run is complete, and replaces any earlier one, when the block ends without an error.
    """
    path = given or next(
        candidate
        for candidate in numbered(default)
        if overwrite or not candidate.exists() or _unfinished(candidate) == digest
    )
    with _locked(path):
        folder = None
        try:
            _settle(path)
            folder = _open(path, overwrite, digest, seed)
            yield folder
            folder._finish()
        except BaseException as error:
            if folder is not None:
                with suppress(OSError):
                    folder._abandon()
            if isinstance(error, OSError) and isinstance(error.filename, str | Path):
                parts = (part for part in Path(error.filename).parts if part not in (_NEW, _OLD))
                raise naming(error, Path(*parts)) from None
            raise


def saved_fits(path: Path) -> dict[str, Path]:
    """Return the file of each model of a finished run, by the model's name."""
    files = _files(path)
    if REPORT not in files or _unfinished(path):
        raise ModelError(f"{path} holds no finished run. Name a run's folder, or one fit's file.")
    # A model's name holds no dot, which tells its fit from that of the model as stated.
    return {Path(name).stem: path / name for name in files if re.fullmatch(r"[^./]+\.nc", name)}


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ModelError(
            f"Another run is writing to {path}. Wait until it ends, or choose another folder."
        ) from None
    try:
        yield
    finally:
        # filelock notices a file that its holder deleted. On Windows it does the deleting itself.
        with suppress(OSError):
            (path / _LOCK).unlink()
        lock.release()


def _open(path: Path, overwrite: bool, digest: str, seed: int) -> Folder:
    for pattern in (_LEDGER, f"{REFITS}/*.nc", *_files(path)):
        remove_siblings(path, pattern)
    work = path
    if _files(path) and _unfinished(path) != digest:
        if not overwrite:
            raise ModelError(
                f"{path} holds the results of an earlier run. Choose another folder, or replace "
                "them with --overwrite (overwrite=True)."
            )
        work = path / _NEW
    if _unfinished(work) == digest:
        return Folder(path, work, digest, _ledger(work)["seed"], _files(work))
    if (path / _NEW).exists():
        shutil.rmtree(path / _NEW)
    folder = Folder(path, work, digest, seed, [])
    if work == path:  # Marked as ours, so that a default folder is resumed and not numbered.
        folder._note()
    return folder


def _settle(path: Path) -> None:
    """Leave one whole run in `path`, wherever a swap stopped. It may itself stop at any point."""
    new = path / _NEW
    old = path / _OLD
    if not old.exists():
        return
    arrived = [name for name in _files(new) if not (new / name).exists()]
    if REPORT in arrived:
        _write_ledger(path, files=arrived)
        shutil.rmtree(old)
        shutil.rmtree(new)
    else:
        _move(arrived, path, new)
        _move(_files(path), old, path)
        shutil.rmtree(old)


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(target / name)


def _files(folder: Path) -> list[str]:
    """Return the files that the ledger claims inside the folder, with the report last."""
    names = _ledger(folder).get("files", [])
    inside = (name for name in names if folder.resolve() in (folder / name).resolve().parents)
    relative = (name for name in inside if not Path(name).is_absolute())
    return sorted(relative, key=lambda name: name == REPORT)


def _unfinished(folder: Path) -> str | None:
    """Return the digest of the run that was interrupted in a folder, if any was."""
    return _ledger(folder).get("unfinished")


def _ledger(folder: Path) -> dict[str, Any]:
    """Return the ledger. A damaged one claims no file."""
    try:
        ledger = json.loads((folder / _LEDGER).read_bytes())
        return ledger | {"files": [str(name) for name in ledger["files"]]}
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return {}


def _write_ledger(folder: Path, **entries: Any) -> None:
    write_atomically(folder / _LEDGER, json.dumps(entries).encode())
