"""A model as the table of an analysis file that makes it."""

import json
import re
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model


def toml_source(model: Model, name: str) -> str:
    """Return the TOML of ``[models.NAME]``, without the options that have their defaults.

    A life table or outside counts stand there as a file's name to fill in.
    """
    options = model.to_dict()
    priors = options.pop("priors")
    del options["endpoints"]
    defaults = {key: option.default for key, option in signature(type(model)).parameters.items()}
    return "\n".join(
        [
            f"[models.{toml_key(name)}]",
            *_pairs(_changed(options, defaults)),
            "endpoints = [",
            *(f"    {_value(_endpoint(endpoint))}," for endpoint in model.endpoints),
            "]",
            *(f"priors.{line}" for line in _pairs(priors)),
        ]
    )


def _endpoint(endpoint: Endpoint) -> dict[str, Any]:
    options = endpoint.to_dict()
    if table := endpoint.background:
        options["background"] = {"file": "YOUR LIFE TABLE", "age": table.age, "by": table.by}
        options["background"] |= {"multiplier": table.multiplier} if table.multiplier != 1 else {}
    if endpoint.external:
        options["external"] = {"file": "YOUR OUTSIDE COUNTS"}
    return _changed(options, {"formula": "1", "baseline": _short(Piecewise().to_dict())})


def _short(value: Any) -> Any:
    """Return a component without options as its name."""
    return value["kind"] if isinstance(value, Mapping) and list(value) == ["kind"] else value


def _changed(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    short = {key: _short(value) for key, value in options.items()}
    return {key: value for key, value in short.items() if value != defaults.get(key)}


def _pairs(options: Mapping[str, Any]) -> list[str]:
    return [f"{toml_key(key)} = {_value(value)}" for key, value in options.items()]


def toml_key(name: str) -> str:
    """Return `name` as a TOML key."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_scalar(name)


def toml_scalar(value: str | int) -> str:
    """Return text, a whole number or a switch as TOML on one line, which is safe in a comment."""
    spelt = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in spelt)


def _value(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return toml_scalar(value) if isinstance(value, str | bool) else repr(value)
