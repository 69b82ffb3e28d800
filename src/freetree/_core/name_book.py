"""The names that stored treedefs know classes and functions by: who has claimed which, in a registry."""

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from freetree._base.errors import show
from freetree._base.forks import unlock_after_fork
from freetree._core.rules.model_state import ModelState

# Every registry knows these. Stored treedefs hold the names, so none can ever change.
_STANDARD = {
    **{
        f"builtins.{cls.__name__}": cls
        for cls in (bool, bytearray, bytes, complex, dict, float, frozenset, int, list, set, str, tuple)
    },
    **{f"collections.{cls.__name__}": cls for cls in (Counter, OrderedDict, defaultdict, deque)},
    "freetree.ModelState": ModelState,
}


def origin(named: Any) -> str:
    """Where something was defined. A definition that runs again makes another object with the same origin."""
    if not hasattr(named, "__qualname__"):
        return f"{show(named)} (id {id(named)})"
    return f"{getattr(named, '__module__', None)}.{named.__qualname__}"


def check_rivals(name: str, rivals: list[Any]) -> None:
    origins = sorted(set(map(origin, rivals)))
    if len(origins) > 1:
        raise ValueError(f"the name {show(name)} is claimed by both {origins[0]} and {origins[1]}; give each its own")


class NameBook:
    """One registry's names, apart from those that its registrations carry."""

    def __init__(self) -> None:
        self.given: dict[str, tuple[int, Any]] = {}  # each with its date, which counts as registrations' ids do
        self.reserved: dict[str, None] = {}  # the names that registrations have ever had
        unlock_after_fork(self, "given", "reserved")

    def reserve(self, name: object) -> None:
        """Note a registration's name, before it takes effect."""
        if name is not None:
            if type(name) is not str:
                raise TypeError(f"serialized_name must be a str or None, got {show(name)}")
            self.reserved[name] = None


def claims(registry: Any) -> list[tuple[str, Any]]:
    """Each name in a registry and its ancestors with its holder, in rising precedence: parents first, then oldest."""
    found: list[tuple[str, Any]] = list(_STANDARD.items())
    for member in reversed([*registry._chain()]):
        own = {number: (given, named) for given, (number, named) in member._book.given.copy().items()}
        for number, registration in member._registrations.copy().items():
            # The one in force may be a replacement that came after the copy.
            name = registration.serialized_name
            if name is not None and (current := registry._find(registration.cls)) and current.serialized_name == name:
                own[number] = name, registration.cls
        found += [own[number] for number in sorted(own)]
    if (lender := [*registry._chain()][-1]._above) is None:
        return found
    taken = {name for name, _ in found}  # a dialect has the default registry's names too, where its own leave room
    return [(name, named) for name, named in claims(lender) if name not in taken] + found


def claim(registry: Any, named: Any, name: str, date: int) -> None:
    """Give `named` this name in `registry`, unless something of another origin has it."""
    if not callable(named):
        raise TypeError(f"register_name takes a class or function and then its name, got {show(named)} first")
    if type(name) is not str:
        raise TypeError(f"serialized_name must be a str, got {show(name)}")
    books: list[NameBook] = [member._book for member in registry._chain()]
    if name in _STANDARD or any(name in book.reserved for book in books):
        rivals = [holder for given, holder in claims(registry) if given == name]  # rare, and reads every registration
    else:
        rivals = [book.given[name][1] for book in books if name in book.given]
    check_rivals(name, [*rivals, named])
    _, holder = books[0].given.setdefault(name, (date, named))  # this decides a race
    check_rivals(name, [holder, named])
    books[0].given[name] = date, named
