"""check_node: the laws that a registration has to obey."""

import copy
import gc
import pickle
import weakref
from collections.abc import Callable
from typing import Any

from freetree import (
    Registry,
    keystr,
    tree_flatten,
    tree_flatten_with_path,
    tree_leaves,
    tree_structure,
)
from freetree._core.rules.fields import attributes_of, is_disposable, slots_of
from freetree._dialect import BUILTIN_CLASSES, is_ordinary, node_data, registry_or_default, show, show_class, show_path
from freetree.testing._placeholders import first_change, placeholders
from freetree.testing._steering.crew import Crew, choose_seed
from freetree.testing._steering.rounds import tell
from freetree.testing._steering.tactics import Ambush
from freetree.testing._trips import THREADS, Trips, warm_trips
from freetree.testing._workers import SPOILED


class _Broken(Exception):
    """What a law saw."""


def _equal(a: Any, b: Any) -> bool:
    """Whether `==` plainly says so. It cannot for most classes that hold arrays."""
    try:
        return (a == b) is True
    except Exception as error:
        if not is_ordinary(error):
            raise
    return False


def _state_of(instance: object) -> dict[str, Any]:
    """The attributes that a rebuilt object must have too: all but the caches."""
    found = attributes_of(instance, slots_of(type(instance)))
    return {name: value for name, value in found.items() if not is_disposable(type(instance), name)}


def _flattens(node: Any, registry: Registry) -> None:
    tree_flatten(node, registry=registry)


def _flattens_with_keys(node: Any, registry: Registry) -> None:
    tree_flatten_with_path(node, registry=registry)


def _aux_compares(node: Any, registry: Registry) -> None:
    aux = node_data(tree_structure(node, registry=registry)._record_at(0))
    try:
        twin = copy.deepcopy(aux)  # the same object would pass for equal without being compared
    except Exception as error:
        if not (is_ordinary(error) or isinstance(error, copy.Error | pickle.PicklingError)):
            raise
        twin = aux
    bool(aux == twin)


def _is_stable(node: Any, registry: Registry) -> None:
    (leaves, treedef), (leaves_again, treedef_again) = (tree_flatten(node, registry=registry) for _ in range(2))
    if treedef != treedef_again:
        raise _Broken(f"flattening twice gave {show(treedef)} and then {show(treedef_again)}")
    if change := first_change(leaves, leaves_again, registry):
        raise _Broken(f"flattening twice gave different leaves, at {change}")


def _round_trips(node: Any, registry: Registry) -> None:
    leaves, treedef = tree_flatten(node, registry=registry)
    rebuilt = treedef.unflatten(leaves)
    if type(rebuilt) is not type(node):
        raise _Broken(f"it was rebuilt as {show_class(type(rebuilt))}")
    if rebuilt is node and leaves:
        raise _Broken("unflatten returned the original object, so a map would change its input or do nothing")
    if change := first_change(node, rebuilt, registry):
        raise _Broken(f"the rebuilt object differs at {change}")
    if _equal(node, rebuilt):
        return
    kept = _state_of(rebuilt)
    for name, value in _state_of(node).items():
        if name not in kept:
            raise _Broken(f"the rebuilt object has lost its attribute {name!r}")
        if first_change(value, kept[name], registry):
            raise _Broken(f"its attribute {name!r} was {show(value)}, and came back as {show(kept[name])}")
    if _equal(rebuilt, treedef.unflatten(leaves)):  # so == does work for this class
        raise _Broken(f"the rebuilt {show(rebuilt)} is not equal to {show(node)}")


def _accepts_placeholders(node: Any, registry: Registry) -> None:
    treedef = tree_structure(node, registry=registry)
    given = placeholders(treedef)
    found = tree_leaves(treedef.unflatten(given), registry=registry)
    if list(map(id, found)) != list(map(id, given)):
        raise _Broken(f"the leaves {show(given)} came back as {show(found)}")


def _frees_leaves(node: Any, registry: Registry) -> None:
    treedef = tree_structure(node, registry=registry)
    given = placeholders(treedef)
    references = [weakref.ref(leaf) for leaf in given]
    kept = tree_structure(treedef.unflatten(given), registry=registry)
    del given
    if any(reference() for reference in references):
        gc.collect()
    for path, reference in zip(kept._paths(), references, strict=True):
        if reference() is not None:
            raise _Broken(f"the leaf at {show_path(path)} outlived its tree")


def _structure_ignores_leaves(node: Any, registry: Registry) -> None:
    treedef = tree_structure(node, registry=registry)
    other = tree_structure(treedef.unflatten(placeholders(treedef)), registry=registry)
    if other != treedef:
        raise _Broken(f"with other leaves, {show(treedef)} became {show(other)}")


def _keys_agree(node: Any, registry: Registry) -> None:
    treedef = tree_structure(node, registry=registry)
    given = placeholders(treedef)  # all different, so that a swap shows
    pairs, keyed_treedef = tree_flatten_with_path(treedef.unflatten(given), registry=registry)
    if keyed_treedef != treedef:
        raise _Broken(f"flatten gives {show(treedef)}, but flatten_with_keys gives {show(keyed_treedef)}")
    seen = set()
    for (path, leaf), expected in zip(pairs, given, strict=True):
        if leaf is not expected:
            raise _Broken(f"flatten_with_keys has {show(leaf)} at {show_path(path)}, where flatten has {expected}")
        if (name := keystr(path)) in seen:
            raise _Broken(f"two leaves have the path {show_path(path)}")
        seen.add(name)


# Each law takes the earlier ones for granted.
_LAWS: list[tuple[str, Callable[[Any, Registry], None], str]] = [
    ("flatten", _flattens, "Return a tuple (children, aux) from flatten, with the children in a list or tuple."),
    ("keyed flatten", _flattens_with_keys, "Return ([(key, child), ...], aux) from flatten_with_keys."),
    ("comparable aux data", _aux_compares, "Make arrays children, or turn them into tuples."),
    ("stable aux data", _is_stable, "Put only values that compare with == in aux, and let flatten change nothing."),
    (
        "round trip",
        _round_trips,
        "Put all of the object's state in the children or aux, and have unflatten(aux, children) put each part back, "
        "unchanged, in a new object.",
    ),
    (
        "placeholder leaves",
        _accepts_placeholders,
        "A map may put anything at a leaf, so do not check, convert or reorder children; if __init__ does, rebuild "
        "with object.__new__(cls) and set the attributes.",
    ),
    ("no leaf kept alive", _frees_leaves, "Keep the object and its children out of aux and out of caches."),
    ("aux data independent of leaves", _structure_ignores_leaves, "Do not compute aux from the children."),
    (
        "keyed flatten",
        _keys_agree,
        "Have flatten_with_keys return flatten's aux and its children, in the same order, each with its own key.",
    ),
]


def _breach(nodes: list[Any], law: str, seen: str, remedy: str) -> str:
    names = dict.fromkeys(show_class(type(node)) for node in nodes)
    return f'{" or ".join(names)} breaks the law "{law}": {seen}. {remedy}'


def _obeys(node: Any, registry: Registry) -> None:
    __tracebackhide__ = True
    for name, law, remedy in _LAWS:
        try:
            law(node, registry)
        except Exception as error:
            if law is _aux_compares and not is_ordinary(error):  # not how == refuses, so the remedy would mislead
                raise
            if isinstance(error, _Broken):
                raise AssertionError(_breach([node], name, str(error), remedy)) from None
            seen = f"it raised {type(error).__name__}: {error}".rstrip(".")
            raise AssertionError(_breach([node], name, seen, remedy)) from error


def _nested_nodes(example: Any, registry: Registry) -> list[Any]:
    """One instance of each class of custom node below the root, inner ones first, so that the culprit is named."""
    met: list[Any] = []
    try:
        tree_leaves(example, met.append, registry=registry)
    except Exception as error:  # the class that failed is met last, and its first law says why
        if not is_ordinary(error):
            _obeys(met[-1], registry)
            raise
    innermost: dict[int, Any] = {}
    for node in reversed(met[1:]):
        innermost.setdefault(id(type(node)), node)
    builtins = set(map(id, BUILTIN_CLASSES.values()))
    return [node for key, node in innermost.items() if key not in builtins and registry.is_node(type(node))]


def _hold_to_threads(suspects: list[Any], trips: Trips, seed: int) -> None:
    __tracebackhide__ = True
    if (fault := trips.fault()) is not None:
        remedy = "Keep no buffer, cache or half-built table between calls of flatten and unflatten, or lock it."
        message = _breach(suspects, "many threads", fault.seen, remedy)
        raise AssertionError("\n".join([message, *fault.stacks, tell(fault.lead_up, seed)])) from fault.error


def check_node(example: Any, registry: Registry | None = None, *, seed: int | None = None) -> None:
    """Check the registration of `example`'s class, and of the classes inside it.

    AssertionError names the first law that is broken, and says how to mend it. The last law is that of many threads,
    whose failure shows the last hand-overs between them, and a `seed` that plays those again.

    >>> class Scaled:
    ...     def __init__(self, value, scale=1):
    ...         self.value, self.scale = value, scale
    >>> registry = Registry()
    >>> registry.register(Scaled, lambda x: ([x.value], None), lambda _, children: Scaled(*children))
    >>> check_node(Scaled(5, scale=10), registry)
    Traceback (most recent call last):
    AssertionError: Scaled breaks the law "round trip": its attribute 'scale' was 10, and came back as 1. Put all ...
    """
    __tracebackhide__ = True
    registry = registry_or_default(registry)
    if isinstance(example, type):
        raise TypeError(f"check_node takes an instance, not the class {show_class(example)}")
    if not registry.is_node(type(example)):
        raise AssertionError(
            f"{show_class(type(example))} is a leaf in {registry!r}; register it, or pass the registry that has it"
        )
    seed = choose_seed(seed)
    with Crew(THREADS, "thread") as crew:
        cold = Trips(crew, example, registry, ambush := Ambush(seed))  # before flatten has set anything up
        if cold.deadlocked:
            _hold_to_threads([example], cold, seed)
        nodes = [*_nested_nodes(example, registry), example]
        custom = [node for node in nodes if type(node) not in BUILTIN_CLASSES.values()]
        try:
            for node in nodes:
                _obeys(node, registry)
        except AssertionError as error:
            if ambush.sprung:
                if cold.ended_apart():
                    _hold_to_threads(custom or [example], cold, seed)
                error.add_note(f"{SPOILED.format('the class')}\n{tell(cold.lead_up, seed)}")
            raise
        for node in custom if cold.steps else []:
            for trips in warm_trips(crew, node, registry, seed):
                _hold_to_threads([node], trips, seed)
        _hold_to_threads(custom or [example], cold, seed)
