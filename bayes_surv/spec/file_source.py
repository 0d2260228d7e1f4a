"""A model as the table of an analysis file that makes it."""

import json
import re
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model


def file_source(model: Model, name: str) -> str:
    """Return the TOML of ``[models.NAME]``, without the options that have their defaults."""
    options = {key: _short(own) for key, own in model.to_dict().items()}
    endpoints = options.pop("endpoints")
    priors = model.to_dict()["priors"]
    defaults = {key: own.default for key, own in signature(type(model)).parameters.items()}
    lines = [f"[models.{_key(name)}]"]
    lines += _pairs(_changed(options, defaults | {"priors": options["priors"]}))
    plain = {key: _short(own) for key, own in Endpoint("e", "t", "d").to_dict().items()}
    lines.append("endpoints = [")
    for endpoint in endpoints:
        own = {key: _short(value) for key, value in endpoint.items()}
        lines.append(
            f"    {_value(_changed(own, plain | dict.fromkeys(['name', 'time', 'event'])))},"
        )
    lines.append("]")
    return "\n".join([*lines, *(f"priors.{line}" for line in _pairs(priors))])


def _short(value: Any) -> Any:
    """Return a component without options as its name."""
    return value["kind"] if isinstance(value, Mapping) and list(value) == ["kind"] else value


def _changed(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: own for key, own in options.items() if own != defaults.get(key)}


def _pairs(options: Mapping[str, Any]) -> list[str]:
    return [f"{_key(key)} = {_value(own)}" for key, own in options.items()]


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    # JSON spells text and booleans as TOML does, but for the one character DEL.
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return repr(value)
