"""freetree's public names and signatures as lines of text, and the rule for what may become of a line.

To record a release, run this with it installed: `python -m tests.released.surface > tests/released/VERSION.txt`.
"""

import ast
import inspect
import pkgutil
from importlib import import_module
from inspect import Parameter

import freetree

NEED_A_LIBRARY = ".integrations.jax", ".integrations.torch"
PROTOCOLS = {f"__{name}__" for name in ("call", "len", "iter", "next", "getitem", "enter", "exit", "await")}
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
BY_KEYWORD = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def public_modules():
    """Those that export names, apart from the two that need JAX or torch."""
    names = ["freetree", *(module.name for module in pkgutil.walk_packages(freetree.__path__, "freetree."))]
    names = [name for name in names if "._" not in name and not name.endswith(NEED_A_LIBRARY)]
    return [module for module in map(import_module, names) if getattr(module, "__all__", None)]


def unexported_classes():
    """The classes that users meet only as results."""
    with freetree.TreeExecutor(1) as executor:
        found = {"future": type(executor.submit(abs, [1])), "differences": type(freetree.tree_diff(1, 2))}
        try:
            executor.map(abs, ["text"], errors="collect")
        except ExceptionGroup as group:
            found["failures"] = type(group)
    return found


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
    """Without annotations. None for what is not called, or has a constructor that is not freetree's."""
    if isinstance(value, type):
        owner = next(base for base in value.__mro__ if {"__new__", "__init__"} & vars(base).keys())
        if not is_ours(owner) or getattr(value, "_is_protocol", False):
            return None
    elif not inspect.isroutine(value):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return None
    return inspect.Signature([Parameter(p.name, p.kind, default=plain(p.default)) for p in parameters])


def describe(name, value):
    yield f"{name}{signature_of(value) or ''}"
    if isinstance(value, type) and is_ours(value):
        for base in value.__mro__[1:-1]:
            if base.__module__ in ("builtins", "concurrent.futures._base", "freetree", "functools"):
                yield f"{name} < {base.__module__}.{base.__name__}"
        members = {member for base in value.__mro__ if is_ours(base) for member in vars(base)}
        for member in sorted(members):
            if not member.startswith("_") or member in PROTOCOLS:
                yield f"{name}.{member}{signature_of(getattr(value, member)) or ''}"


def record():
    for module in public_modules():
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for name, cls in unexported_classes().items():
        yield from list(describe(name, cls))[1:]  # users do not call the class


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
        if was.default is not Parameter.empty and repr(was.default) != repr(heir.default):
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


if __name__ == "__main__":
    print(*record(), sep="\n")
