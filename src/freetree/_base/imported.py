"""Looking at a library that the program may have imported, or may be importing now."""

import sys
from typing import Any


def attribute_of(module: str, name: str) -> Any:
    """None until the module's import has got that far. Not getattr, which may wait for the import or start one."""
    found = sys.modules.get(module)
    return None if found is None else object.__getattribute__(found, "__dict__").get(name)


def version_of(library: str) -> tuple[int, ...]:
    """The numbers at the start of an imported library's version; none if it does not say."""
    numbers = []
    for part in str(getattr(sys.modules.get(library), "__version__", "")).split("."):
        rest = part.lstrip("0123456789")
        numbers += [int(part.removesuffix(rest))] if rest != part else []
        if rest:
            break
    return tuple(numbers)
