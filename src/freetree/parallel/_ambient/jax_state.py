"""JAX's state for one thread: the trace under way, and the options that its context managers set."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import compress, repeat
from operator import is_not
from types import ModuleType
from typing import Any

from freetree._native import any_instance
from freetree.parallel._ambient.settings import Setting, enter


def _names(module: str) -> dict[str, Any]:
    """As far as its import has got. getattr could wait for that, or start it."""
    return getattr(sys.modules.get(module), "__dict__", {})


def read(columns: list[list[Any]]) -> list[Setting] | None:
    core, config = _names("jax._src.core"), _names("jax._src.config")
    if "trace_ctx" in core and not core["trace_ctx"].is_top_level():
        return None
    tracer = getattr(_names("jax").get("core"), "Tracer", None)
    if tracer is not None and any(any_instance(column, tracer) for column in columns):
        return None
    resources = _names("jax._src.mesh").get("thread_resources")
    if resources is not None and len(resources.stack) > 1:  # inside `with mesh:`
        return None
    extension: Any = config.get("config_ext")
    if not hasattr(extension, "Config") or "jit" not in _names("jax"):
        return []

    in_trace_context = config["trace_context"]()
    options, has_users = _options(len(_named_options(config)), len(in_trace_context))
    is_set = map(is_not, map(extension.Config.get_local, options), repeat(extension.unset))
    settings: list[Setting] = [
        partial(option, value) if callable(option) else partial(_switch, option, value)
        for option in compress(options, is_set)  # seldom any, of well over a hundred
        if (value := option.get_local()) is not option.get_global()
    ]
    if has_users and _seen_elsewhere(settings, config["trace_context"]) != [in_trace_context]:
        return None
    sources = _names("jax._src.source_info_util")
    if (scopes := sources["current_name_stack"]()).stack:  # from jax.named_scope
        settings.append(partial(sources["set_name_stack"], scopes))
    return settings


@contextmanager
def _switch(option: Any, value: Any) -> Iterator[None]:
    before = option.get_local()
    option.set_local(value)
    try:
        yield
    finally:
        option.set_local(before)


def _named_options(config: dict[str, Any]) -> Any:
    return config["config_states"] if "config_states" in config else config["config"]._value_holders  # before 0.5


@lru_cache(maxsize=1)
def _options(*_counts: int) -> tuple[list[Any], bool]:
    """Every option that can be found, and whether `jax.make_user_context` may have made others. Counts say when."""
    config = _names("jax._src.config")
    extension = config["config_ext"]
    candidates = [*_named_options(config).values()]
    for module in "config", "mesh", "layout":
        candidates += _names(f"jax._src.{module}").values()
    options = {id(option): option for option in candidates if issubclass(type(option), extension.Config)}
    if hasattr(extension, "trace_context_names"):
        made = extension.trace_context_names().count("user_context")
        users = {id(user): user._obj for user in _globals_of(config["UserConfig"])} if made else {}
        options, has_users = options | users, made > len(users)
    else:  # as in 0.8.0, which so does not tell
        has_users = "make_user_context" in config
    return list(options.values()), has_users


def _globals_of(cls: type) -> list[Any]:
    """JAX keeps no list of users' contexts, and makes some itself. Most are a module's globals."""
    modules = [module for module in sys.modules.copy().values() if type(module) is ModuleType]
    return [value for module in modules for value in vars(module).copy().values() if type(value) is cls]


def _seen_elsewhere(settings: list[Setting], look: Callable[[], Any]) -> list[Any]:
    """What `look` returns on a new thread that has these settings."""

    def run() -> None:
        with enter(settings):
            seen.append(look())

    seen: list[Any] = []
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return seen
