"""What every table of an analysis file shares: its kinds of value, and how a mistake is placed."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self, dataclass_transform

from pydantic import BeforeValidator, GetPydanticSchema

from bayes_surv.components.component import given, must_be, number
from bayes_surv.components.options import Options, checked, converted, validated
from bayes_surv.core.errors import DataError, ModelError

#: The folder of the analysis file that is being read, to which its paths are relative.
FOLDER: ContextVar[Path] = ContextVar("FOLDER", default=Path())  # immutable


@contextmanager
def within(key: str) -> Iterator[None]:
    """Say under which key of an analysis file an error lies. Nested keys are joined by dots."""
    try:
        yield
    except (DataError, ModelError) as error:
        keys = vars(error).setdefault("keys", [])
        keys.insert(0, key)
        reason = vars(error).setdefault("reason", str(error))
        error.args = (f"In `{'.'.join(keys)}`: {reason}",)
        raise


def kinds(description: str, *types: type) -> GetPydanticSchema:
    """Return the annotation of a key that takes any of several types, and converts none."""

    def check(key: str, value: Any) -> Any:
        if not isinstance(value, types) or value == "":
            raise must_be(key, description, value)
        return value

    return checked(check)


def number_or_name(text: Any) -> Any:
    """Return a key or a flag as a number if it is one, and else as the name or date that it is."""
    try:
        return float(text)
    except ValueError:
        return text


def local_path(value: Any) -> Path:
    """Return a path that an analysis file gives, which is relative to the file's folder."""
    if isinstance(value, Path):
        return value
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise must_be("It", "a path in quotes", value)
    if "://" in value:
        raise ModelError("Only local files are read: download it first.")
    # Forward slashes work everywhere, so a file written on Windows does too.
    path = Path(value.replace("\\", "/"))
    return path if value.startswith("~") else FOLDER.get() / path


type Text = Annotated[str, kinds("text", str)]
type Switch = Annotated[bool, kinds("true or false", bool)]
type Whole = Annotated[int, kinds("a whole number", int)]
type Number = Annotated[float, checked(number)]
type File = Annotated[Path, converted(local_path)]
type Code = Annotated[str | float, kinds("a text or a number", str, int, float)]
type Several[T] = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Section(Options):
    """A table of an analysis file. A subclass is a frozen dataclass, with a field for each key.

    A key that is left out is None, so that its default is that of the function which it is for.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: Any) -> Any:
        return handler.generate_schema(Annotated[Any, converted(cls.of)])

    @classmethod
    def of(cls, table: Any) -> Self:
        """Return the section that an analysis file's value describes."""
        return cls.from_table(table)

    def __post_init__(self) -> None:
        for key, value in self.stated().items():
            with within(key):
                vars(self)[key] = validated(type(self), key, value)

    def stated(self, *keys: str) -> dict[str, Any]:
        """Return the values that were given: of the `keys`, or by default of all."""
        return given(**{key: getattr(self, key) for key in keys or vars(self)})

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some keys changed."""
        return type(self)(**vars(self) | changes)
