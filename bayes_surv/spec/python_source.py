"""A model as the Python code that makes it."""

import dataclasses
from collections.abc import Mapping
from inspect import signature
from typing import Any

from bayes_surv.components.catalogue import COPULAS, FRAILTIES
from bayes_surv.components.prior import Prior
from bayes_surv.spec.model import Model


def source(model: Model) -> str:
    """Return a call that makes `model`, given ``import bayes_surv as bs``.

    A life table or outside counts are too long to print, and come from the reader's own `model`.
    """
    arguments = []
    for k, endpoint in enumerate(model.endpoints):
        tables = [name for name in ("background", "external") if getattr(endpoint, name)]
        call = _value(endpoint.replace(**dict.fromkeys(tables)))
        taken = "".join(f", {name}=model.endpoints[{k}].{name}" for name in tables)
        arguments.append(f"{call.removesuffix(')')}{taken})")
    for name, parameter in signature(type(model)).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not (model.recurrent and name == "copula"):
            value = getattr(model, name)
            text = _value(value)
            if text not in (repr(parameter.default), _value(parameter.default), "{}"):
                arguments.append(f"{name}={text}")
    lines = "".join(f"    {argument},\n" for argument in arguments)
    return f"bs.{type(model).__name__}(\n{lines})"


def _value(value: Any) -> str:
    if type(value) in (*COPULAS, *FRAILTIES):
        return _value(value.kind)
    if isinstance(value, Prior):
        options = [f"{name}={numbers.tolist()!r}" for name, numbers in value.parameters.items()]
        return f"bs.Prior({', '.join([_value(value.family), *options])})"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_value(key)}: {_value(item)}' for key, item in value.items())}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        plain = '"' not in value and repr(value)[1:-1] == value
        return f'"{value}"' if plain else repr(value)
    if dataclasses.is_dataclass(value):
        return _call(value)
    # What is left is a number, or a user's own copula without options.
    return f"{type(value).__name__}()" if hasattr(value, "kind") else repr(value)


def _call(instance: Any) -> str:
    arguments = []
    for field in dataclasses.fields(instance):
        value = getattr(instance, field.name)
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        if default is dataclasses.MISSING:
            arguments.append(_value(value))
        elif value != default:
            arguments.append(f"{field.name}={_value(value)}")
    ours = type(instance).__module__.startswith("bayes_surv.")
    return f"{'bs.' if ours else ''}{type(instance).__name__}({', '.join(arguments)})"
