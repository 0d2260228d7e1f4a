"""The tables that an endpoint of an analysis file names: its life table and its outside counts."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_surv.components.options import check_names
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.spec.external import COUNTS, External
from bayes_surv.spec.file_source import file_source
from bayes_surv.spec.life_table import LifeTable
from bayes_surv.spec.model import Model
from bayes_surv.spec.sections import beside

#: `read_table`, which lies in a later layer.
type Reader = Callable[..., pd.DataFrame]
_READING = ("encoding", "separator", "decimal", "header", "sheet")
_OPTIONS = {"background": ("age", "by", "hazard", "probability"), "external": ()}


def with_tables(endpoint: Any, folder: Path, read: Reader | None) -> Any:
    """Return an endpoint's keys, with each table that it names by its file read."""
    if not isinstance(endpoint, dict):
        return endpoint
    endpoint = dict(endpoint)
    for key in _OPTIONS:
        given = endpoint.get(key)
        given = {"file": given} if isinstance(given, str) else given
        if given is None or (isinstance(given, dict) and "table" in given):
            continue
        if not isinstance(given, dict) or "file" not in given or read is None:
            raise ModelError(f'`{key}` names a file, as in {key} = {{ file = "table.csv" }}.')
        check_names(f"`{key}`", given, ["file", *_OPTIONS[key], *_READING])
        path = beside(given["file"], folder)
        reading = {name: given[name] for name in _READING if name in given}
        try:
            if key == "external":
                endpoint[key] = External(read(path, columns=COUNTS, **reading))
            else:
                table = read(path, columns=["age", "hazard_per_year"], **reading)
                options = {name: given[name] for name in _OPTIONS[key] if name in given}
                endpoint[key] = LifeTable(table, **options)
        except DataError as error:
            raise ModelError(f"The `{key}` in {path} cannot be used. {error}") from None
    return endpoint


def source_with_files(model: Model, name: str) -> str:
    """Return the TOML of ``[models.NAME]``. A long table stands there as a file name to fill in."""
    bare = [own.replace(background=None, external=None) for own in model.endpoints]
    lines = file_source(model.replace(endpoints=bare), name).split("\n")
    for line, endpoint in enumerate(model.endpoints, lines.index("endpoints = [") + 1):
        keys = ""
        if table := endpoint.background:
            age, by = (json.dumps(own, ensure_ascii=False) for own in (table.age, table.by))
            keys += f', background = {{ file = "YOUR LIFE TABLE", age = {age}, by = {by} }}'
        if endpoint.external:
            keys += ', external = { file = "YOUR OUTSIDE COUNTS" }'
        lines[line] = f"{lines[line].removesuffix(' },')}{keys} }},"
    return "\n".join(lines)
