"""Running a study many times, so that an interrupted run resumes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def repeated(folder: str, name: str, studies: int, one: Callable[[int], Any]) -> list[Any]:
    """Return `one` of each study's number. Results are kept as JSON in `folder`, under `name`."""
    path = Path(folder) / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    found = json.loads(path.read_text()) if path.exists() else []
    while len(found) < studies:
        found.append(one(len(found)))
        path.with_suffix(".part").write_text(json.dumps(found))
        path.with_suffix(".part").replace(path)
    return found[:studies]
