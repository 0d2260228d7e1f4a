"""Options that are checked against their annotations, with messages in the user's terms."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import cache
from inspect import signature
from typing import Annotated, Any, ClassVar, Self, get_type_hints

from pydantic import GetPydanticSchema, PlainValidator, TypeAdapter, ValidationError

from bayes_surv.components.component import must_be, number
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
        check_names(cls._called or cls.__name__, options, cls._arguments(), cls._hints)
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
    def known_keys(cls) -> dict[str, bool]:
        """Return whether each key that a user may give is required, by name."""
        return {key: needed for key, needed in cls._arguments().items() if key[0] != "_"}

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """Return the options that a table of keys describes, or that are given as they are."""
        if isinstance(table, cls):
            return table
        cls.check_keys(table)
        return cls(**table)

    @classmethod
    def check_keys(cls, table: Any) -> None:
        """Refuse what is no table, has an unknown key, or lacks a required one."""
        if not isinstance(table, Mapping):
            raise must_be(cls._called or "It", "a table of keys", table)
        known = cls.known_keys()
        for key in table:
            one_of("key", key, known)
        for key, needed in known.items():
            if needed and key not in table:
                raise ModelError(f"The key `{key}` is required.", options=[key])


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


def from_json(owner: type, stored: Mapping[str, Any], **read: Any) -> Any:
    """Return a dataclass from its `stored` fields, and those that were `read` by other means.

    A field that is not stored takes its default.
    """
    for name in (_annotations(owner).keys() & stored.keys()) - read.keys():
        read[name] = field_adapter(owner, name).validate_python(stored[name])
    return owner(**read)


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
    raise must_be(option, _PLAIN_WORDS.get(first["type"], wanted), value)


@cache
def _annotations(owner: type) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)
