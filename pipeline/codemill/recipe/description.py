"""Describes a stage from its option model, for `codemill stages` and the reference in the docs."""

import inspect
import json
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from codemill.options import plain, settable
from codemill.stage import Stage

_WORDS = {bool: "true or false", int: "integer", float: "number", str: "text"}


class Option(NamedTuple):
    name: str
    type: str
    default: str
    description: str


class Description(NamedTuple):
    name: str
    summary: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    options: list[Option]


def describe(stage: type[Stage], name: str) -> Description:
    summary = inspect.cleandoc(stage.__doc__ or "").partition("\n\n")[0].replace("\n", " ")
    may_read = () if inspect.isdatadescriptor(stage.may_read) else stage.may_read  # by its options
    return Description(name, summary, stage.reads + may_read, (*stage.writes,), options_of(stage))


def options_of(model: type[BaseModel]) -> list[Option]:
    return [
        Option(name, _in_words(field.annotation), _default(field), field.description or "")
        for name, field in settable(model).items()
    ]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return json.dumps(plain(field.get_default(call_default_factory=True))).replace('"', "")


def _in_words(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _in_words(arguments[0])
    if origin is Literal:
        return ", ".join(map(str, arguments))
    if origin in (Union, UnionType):
        return " or ".join(_in_words(kind) for kind in arguments if kind is not NoneType)
    if origin in (tuple, list, set, frozenset):
        return f"list of {_in_words(arguments[0])}"
    if origin is dict:
        return "mapping"
    return _WORDS.get(annotation, getattr(annotation, "__name__", "value"))
