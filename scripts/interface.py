"""The public interface as data, and how it breaks what a release offered.

    python scripts/interface.py tests/fixtures/release-N    # once, at a release

The Python names become a stub, which griffe compares. Flags and options become JSON.
"""

import dataclasses
import inspect
import json
import re
import sys
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import click
import griffe

import codemill
from api_reference import HANDED_OUT, INTERNAL, KEYWORDS, RESULTS, SPECIAL, declared
from codemill import Source
from codemill.cli import cli
from codemill.documents import LEDGER
from codemill.recipe import registry
from codemill.recipe.description import options_of
from codemill.stage import Component

STUB, OPTIONS = "interface.pyi", "interface.json"
_TYPES = {"", "boolean", "false", "integer", "integer range", "mapping", "number", "true"}


def _definition(name, function):
    signature = inspect.signature(function)
    bare = [it.replace(annotation=it.empty) for it in signature.parameters.values()]
    return f"def {name}{inspect.Signature(bare)}: ...".replace("<factory>", "...")


def _members(cls, *, made_by_users):
    if made_by_users:
        yield _definition("__init__", cls)
    is_record = dataclasses.is_dataclass(cls) or issubclass(cls, tuple)
    if is_record and cls.__name__ not in ("Partition",):
        yield from (f"{it}: object" for it in inspect.get_annotations(cls) if it != "origin")
    for base in (it for it in cls.__mro__ if it.__module__.startswith("codemill")):
        yield from (f"{name}: object" for name in declared(base))
        for name, member in vars(base).items():
            if INTERNAL.match(name) and name not in SPECIAL:
                continue
            if isinstance(member, property | cached_property):
                yield f"{name}: object"
            elif inspect.isfunction(member) or isinstance(member, classmethod):
                yield _definition(name, getattr(cls, name))


def _class(name, members, bases=()):
    body = "".join(f"    {line}\n" for line in sorted(set(members)) or ["..."])
    return f"class {name}({', '.join(bases)}):\n{body}".replace("():", ":", not bases)


def stub():
    parts = []
    for name in codemill.__all__:
        item = getattr(codemill, name)
        if inspect.isfunction(item):
            parts.append(_definition(name, item) + "\n")
        elif inspect.isclass(item):
            plain = name in HANDED_OUT or issubclass(item, BaseException | Component)
            bases = [it.__name__ for it in item.__mro__[1:-1] if _is_public(it)]
            parts.append(_class(name, _members(item, made_by_users=not plain), bases))
        else:
            parts.append(f"{name}: object\n")
    fields = {name: inspect.get_annotations(it) for name, it in (RESULTS | KEYWORDS).items()}
    for name, names in (fields | {"why": [*LEDGER.names, "segments"]}).items():
        parts.append(_class("Of_" + re.sub(r"\W", "_", name), (f"{it}: object" for it in names)))
    return "\n".join(parts)


def _is_public(cls):
    return cls.__module__ == "builtins" or getattr(codemill, cls.__name__, None) is cls


def _flags(command):
    """By each spelling of a flag, and by the place of an argument."""
    arguments = [it for it in command.params if isinstance(it, click.Argument)]
    for it in command.params:
        default = it.to_info_dict()["default"]
        facts = {
            "takes": sorted(getattr(it.type, "choices", [it.type.name])),
            "default": "required" if it.required else str(default),
            "shape": [it.nargs, it.multiple, getattr(it, "is_flag", False)],
        }
        for name in [f"argument {arguments.index(it) + 1}"] if it in arguments else it.opts:
            yield name, facts


def _options(model):
    for it in options_of(model):
        facts = {"takes": sorted(re.split(", | or |list of ", it.type)), "default": it.default}
        aliases = getattr(model.model_fields[it.name].validation_alias, "choices", [it.name])
        yield from ((name, facts) for name in aliases)


def options():
    found = {f"codemill {name}": dict(_flags(it)) for name, it in cli.commands.items()}
    for name in registry.FLOW:
        cls = registry.find(name)
        found[f"{name} ({cls.__module__}.{cls.__name__})"] = dict(_options(cls))
    return found | {"a source": dict(_options(Source))}


class Break(NamedTuple):
    #: As the changelog has to name it: `Reading.scratch`, `dedup.threshold` or `gc --keep`.
    name: str
    change: str


def broken_names(old, new):
    old, new = (griffe.visit("codemill", Path(STUB), code) for code in (old, new))
    for breakage in griffe.find_breaking_changes(old, new):
        yield Break(breakage.obj.path.removeprefix("codemill."), breakage.kind.value)


def _no_longer_taken(before, now):
    """Free text takes every word that was a choice."""
    return (before & _TYPES if "text" in now else before) - now


def _short(owner, name=None):
    if owner.startswith("codemill "):
        return " ".join(filter(None, [owner.removeprefix("codemill "), name]))
    return ".".join(filter(None, ["source" if owner == "a source" else owner.split()[0], name]))


def broken_options(old, new):
    for owner, before in old.items():
        if (after := new.get(owner)) is None:
            yield Break(_short(owner), "is gone")
            continue
        for name, was in before.items():
            option = _short(owner, name)
            if (now := after.get(name)) is None:
                yield Break(option, "is gone")
            elif lost := _no_longer_taken(set(was["takes"]), set(now["takes"])):
                yield Break(option, f"no longer takes {', '.join(sorted(lost))}")
            elif was.get("shape") != now.get("shape"):
                yield Break(option, "takes another number of values")
            elif was["default"] not in ("required", now["default"]):
                yield Break(option, "has another default")
        for name in after.keys() - before.keys():
            if after[name]["default"] == "required":
                yield Break(_short(owner, name), "is new and required")


if __name__ == "__main__":
    with Path(sys.argv[1], STUB).open("x") as file:
        file.write(stub())
    with Path(sys.argv[1], OPTIONS).open("x") as file:
        lines = (f"{json.dumps(name)}: {json.dumps(it)}" for name, it in options().items())
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
