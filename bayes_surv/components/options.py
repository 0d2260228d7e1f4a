"""Options that are checked against their annotations, with messages in the user's terms."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import cache
from inspect import signature
from typing import Annotated, Any, ClassVar, Self, get_type_hints

from pydantic import GetPydanticSchema, PlainValidator, TypeAdapter, ValidationError

from bayes_surv.components.component import number
from bayes_surv.core.errors import ModelError, did_you_mean, one_of

_PLAIN_WORDS = {
    "bool_type": "True or False",
    "string_type": "text",
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "a table",
}


def checked(check: Callable[..., Any], *limits: Any) -> GetPydanticSchema:
    """Return the annotation of an option that is kept as `check(option, value, *limits)`."""
    plain = PlainValidator(lambda value, info: check(info.context, value, *limits))
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(Annotated[Any, plain]))


def converted(convert: Callable[[Any], Any]) -> GetPydanticSchema:
    """Return the annotation of an option that is kept as `convert(value)`."""
    return checked(lambda _, value: convert(value))


def choice(what: str, *choices: str) -> GetPydanticSchema:
    """Return the annotation of an option that is one of some words."""
    return converted(lambda value: one_of(what, value, choices))


type Positive = Annotated[float, checked(number, 0)]


class Options:
    """The base of a frozen dataclass whose fields are checked when it is made.

    A field's annotation is any that pydantic knows, or has a `checked`, `converted` or `choice`.
    """

    #: What messages call it, if not by the name of its class.
    _called: ClassVar[str] = ""
    #: What to say of unknown options for which the nearest name would mislead.
    _hints: ClassVar[Mapping[str, str]] = {}

    def __new__(cls, /, *_: Any, **options: Any) -> Self:
        cls._check_names(options)
        return super().__new__(cls)

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            vars(self)[field.name] = validated(type(self), field.name, getattr(self, field.name))

    @classmethod
    @cache
    def _arguments(cls) -> dict[str, bool]:
        """Return whether each argument of the class is required, by name."""
        parameters = signature(cls).parameters
        return {name: option.default is option.empty for name, option in parameters.items()}

    @classmethod
    def _check_names(cls, options: Any, complete: bool = False) -> None:
        """Refuse strange keys and, if the options must be `complete`, missing ones."""
        what = cls._called or cls.__name__
        if not isinstance(options, Mapping):
            raise ModelError(f"{what} must be a table of options, not {options!r:.60}.")
        arguments = cls._arguments()
        check_names(what, options, arguments.keys(), cls._hints)
        for name, required in arguments.items():
            if complete and required and name not in options:
                raise ModelError(f"{what} needs the option {name!r}.")


def check_names(
    what: str, given: Collection[str], known: Collection[str], hints: Mapping[str, str] = {}
) -> None:
    """Raise `ModelError`, and offer the nearest name, if an option is not among the `known`."""
    for name in given:
        if name not in known:
            hint = hints.get(name) or did_you_mean(name, known)
            raise ModelError(f"{what} has no option {name!r}. {hint}")


@cache
def field_adapter(owner: type, name: str) -> TypeAdapter[Any]:
    """Return what validates and serialises one field of a dataclass."""
    return TypeAdapter(_annotations(owner)[name])


def validated(owner: type, option: str, value: Any) -> Any:
    """Return `value` as a dataclass keeps its field `option`, or raise `ModelError`."""
    try:
        return field_adapter(owner, option).validate_python(value, context=option)
    except ValidationError as failure:
        first = failure.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, ModelError):
        raise cause
    wanted = first["msg"].removeprefix("Input should be ").partition(", unable")[0]
    wanted = _PLAIN_WORDS.get(first["type"], wanted)
    raise ModelError(f"{option} must be {wanted}, not {value!r:.60}.")


@cache
def _annotations(owner: type) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)
