"""The paths by which pickles refer to freetree's public objects, as one of `partial(tree_map, f)` does."""

import inspect
import io
import pickle
from collections.abc import Mapping

from tests.released.surface import is_ours, public_modules


def paths_in(data):
    """The `(module, qualified name)` of everything of freetree's that a pickle refers to."""
    found = []

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] == "freetree":
                found.append((module, name))
            return super().find_class(module, name)

    Watcher(io.BytesIO(data)).load()
    return found


def public_objects():
    """Each public name as `module:name`, with its value. The methods of classes are among them."""
    for module in public_modules():
        for name in module.__all__:
            yield f"{module.__name__}:{name}", (value := getattr(module, name))
            if isinstance(value, type) and is_ours(value):
                for member, method in inspect.getmembers(value, inspect.isroutine):
                    if not member.startswith("_") and not inspect.ismethod(method):
                        yield f"{module.__name__}:{name}.{member}", method


def record():
    """Lines of `name module qualified-name`, one for each path. The name is `-` if the path leads to something else."""
    names = {}
    for name, value in public_objects():
        if isinstance(value, Mapping):  # the torch dialect's live views of its registry
            continue
        try:
            paths = paths_in(pickle.dumps(value))
        except (pickle.PicklingError, TypeError, AttributeError):
            continue  # so no user has stored it
        for path in paths:
            if names.get(path, "-") == "-":
                names[path] = name if load(*path) is value else "-"
    return [" ".join([name, *path]) for path, name in sorted(names.items())]


def load(module, qualname):
    return pickle.loads(f"\x80\x04c{module}\n{qualname}\n.".encode("latin-1"))
