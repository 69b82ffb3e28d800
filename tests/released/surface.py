"""The names and signatures that freetree's docs show, as lines of text, and the rule for what may become of a line.

The API reference shows what the public modules list in `__all__`, and `make docs` fails if it misses one.
To record a release, install it on the oldest Python, and run
`python -m tests.released.surface > tests/released/VERSION.txt`.
"""

import ast
import inspect
import pkgutil
import re
import typing
from enum import Enum
from functools import cache
from importlib import import_module
from inspect import Parameter

import freetree

NEED_A_LIBRARY = ".integrations.jax", ".integrations.torch"
UNDOCUMENTED = "freetree.classes", "freetree.parallel"  # the docs import their names from `freetree`
PROTOCOLS = {f"__{name}__" for name in ("call", "len", "iter", "next", "getitem", "enter", "exit", "await")}
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
BY_KEYWORD = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def public_modules():
    """Those that export names, apart from the two that need JAX or torch."""
    names = ["freetree", *(module.name for module in pkgutil.walk_packages(freetree.__path__, "freetree."))]
    names = [name for name in names if "._" not in name and not name.endswith(NEED_A_LIBRARY)]
    return [module for module in map(import_module, names) if getattr(module, "__all__", None)]


@cache
def unexported_classes():
    """The classes that users meet only as results."""
    with freetree.TreeExecutor(1) as executor:
        future, results, items = executor.submit(abs, [1]), executor.as_completed(abs, [1]), executor.imap(abs, [1])
        list(zip(results, items, strict=True))
    found = {"future": future, "results": results, "items": items, "differences": freetree.tree_diff(1, 2)}
    return {name: type(value) for name, value in found.items()} | {"failures": freetree.LeafErrors}


def find(name):
    root, _, rest = name.partition(".")
    if root == "freetree":
        return pkgutil.resolve_name(name)
    cls = unexported_classes()[root]
    return getattr(cls, rest) if rest else cls


def is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "freetree"


class Opaque:
    """Stands for any default that is not a literal."""

    def __repr__(self):
        return "..."


def plain(default):
    if default is Parameter.empty:
        return default
    try:
        ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        return Opaque()
    return Opaque() if default is ... else default


def signature_of(value):
    """Without annotations, and with `**options` spelt out. None for what is not called, or is not made by us."""
    if isinstance(value, type):
        owner = next(base for base in value.__mro__ if {"__new__", "__init__"} & vars(base).keys())
        if not is_ours(owner) or getattr(value, "_is_protocol", False) or issubclass(value, Enum):
            return None
    elif not inspect.isroutine(value):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return None
    bare = [Parameter(p.name, p.kind, default=plain(p.default)) for p in parameters]
    if inspect.isfunction(value) and is_ours(value) and bare and bare[-1].kind is Parameter.VAR_KEYWORD:
        hint = typing.get_type_hints(value).get(bare[-1].name)
        options = typing.get_args(hint)[0].__annotations__ if typing.get_origin(hint) is typing.Unpack else ()
        bare[-1:-1] = [Parameter(name, Parameter.KEYWORD_ONLY, default=Opaque()) for name in options]
    return inspect.Signature(bare)


def describe(name, value):
    yield f"{name}{signature_of(value) or ''}"
    if isinstance(value, type) and is_ours(value):
        for base in value.__mro__[1:-1]:
            if base.__name__ in freetree.__all__ and getattr(freetree, base.__name__) is base:
                yield f"{name} < freetree.{base.__name__}"
            elif base.__module__ in ("builtins", "concurrent.futures._base", "functools"):
                yield f"{name} < {base.__module__}.{base.__name__}"
        members = {member for base in value.__mro__ if is_ours(base) for member in vars(base)}
        for member in sorted(members):
            if not member.startswith("_") or member in PROTOCOLS:
                yield f"{name}.{member}{signature_of(getattr(value, member)) or ''}"


def record():
    seen = set()
    for module in public_modules():
        for name in () if module.__name__ in UNDOCUMENTED else module.__all__:
            value = getattr(module, name)
            if is_ours(value) or inspect.ismodule(value) or not callable(value):
                lines = list(describe(f"{module.__name__}.{name}", value))
                yield from lines[:1] if id(value) in seen else lines  # a class's members once
                seen.add(id(value))
            else:
                yield f"{module.__name__}.{name}"  # another package's, whose signature is its own affair
    for name, cls in unexported_classes().items():
        if id(cls) not in seen:
            yield from list(describe(name, cls))[1:]  # users do not call the class


def keeps_default(was, heir):
    return heir.default is not Parameter.empty and repr(was.default) in ("...", repr(heir.default))


def narrowings(old, new):
    """The ways in which a call that suited the signature `old` fails, or means something else, under `new`."""
    now = list(new.parameters.values())
    kinds = {parameter.kind for parameter in now}
    positional = [parameter for parameter in now if parameter.kind in POSITIONAL]
    heirs = set()
    for index, was in enumerate(old.parameters.values()):
        if was.kind in VARIADIC:
            if was.kind not in kinds or (was.kind is Parameter.VAR_POSITIONAL and len(positional) > index):
                yield f"{was} no longer takes all that it did"
            continue
        heir = new.parameters.get(was.name)
        if was.kind in POSITIONAL:
            heir = positional[index] if index < len(positional) else None
        if heir is None or (was.kind in BY_KEYWORD and (heir.name != was.name or heir.kind not in BY_KEYWORD)):
            yield f"{was.name} is gone, renamed or moved"
            continue
        heirs.add(heir.name)
        if was.default is not Parameter.empty and not keeps_default(was, heir):
            yield f"the default of {was.name} has changed"
    for parameter in now:
        if parameter.name not in heirs and parameter.default is Parameter.empty and parameter.kind not in VARIADIC:
            yield f"{parameter.name} is new and required"


def breaches(line, find=find):
    """How the installed freetree falls short of one recorded line."""
    line, _, base = line.partition(" < ")
    name, parenthesis, parameters = line.partition("(")
    try:
        value = find(name)
    except (AttributeError, ImportError):
        return ["it is gone"]
    if base:
        return [] if issubclass(value, pkgutil.resolve_name(base)) else [f"it no longer extends {base}"]
    if not parenthesis:
        return []
    if (new := signature_of(value)) is None:
        return ["it has no signature now"]
    return list(narrowings(signature_of(eval(f"lambda {parameters[:-1]}: None")), new))


def version(text):
    return tuple(map(int, text.split(".")))


def upgrade_steps(changelog, release):
    """The items under "Upgrading", in the sections for the releases after this one."""
    for heading, section in re.findall(r"^## ([\d.]+)(.*?)(?=^## |\Z)", changelog, re.MULTILINE | re.DOTALL):
        if version(heading) > version(release):
            yield from section.partition("\n### Upgrading\n")[2].partition("\n### ")[0].split("\n- ")[1:]


def is_announced(line, breach, steps, find=find):
    """Whether one step has, each in backticks, the line's full name and the parameter or base that the breach is of.

    A step that names a class or module which is gone also covers what was in it.
    """
    name = re.match(r"[\w.]+", line)[0]
    if breach == "it is gone":
        parts = name.split(".")
        owners = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
        return any(f"`{owner}`" in step for owner in owners if breaches(owner, find) for step in steps)
    subject = re.sub(r"^(the default of |it no longer extends (\w+\.)*)", "", breach).partition(" ")[0]
    return any(f"`{name}`" in step and (subject == "it" or f"`{subject}`" in step) for step in steps)


if __name__ == "__main__":
    print(*record(), sep="\n")
