"""Adds the root's pages to the site, and fails the build for a public name that the reference does not describe."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
log = logging.getLogger("mkdocs.hooks")  # in a strict build, its warnings are errors


def on_files(files: Files, config: Any) -> None:
    for name, page in ("README.md", "index.md"), ("CONTRIBUTING.md",) * 2, ("CHANGELOG.md",) * 2:
        files.append(File.generated(config, page, content=(ROOT / name).read_text("utf-8").replace("](docs/", "](")))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "equivalents.md":
        page.meta["hide"] = ["toc"]  # its five columns need the room
    markdown = markdown.replace("](../CONTRIBUTING.md", "](CONTRIBUTING.md")
    return markdown.replace("```python\n>>> ", "```pycon\n>>> ")


def _exports(package: griffe.Module) -> Iterator[Any]:
    """What each public module lists in `__all__`, besides modules and other packages' objects."""
    for name, member in package.members.items():
        if name.startswith("_"):
            continue
        if not member.is_alias and member.is_module:
            yield from _exports(member)
        elif member.is_exported and _is_ours(member) and not member.is_module:
            yield member


def _is_ours(member: Any) -> bool:
    try:
        return member.canonical_path.startswith("freetree.")
    except griffe.AliasResolutionError as error:
        return error.alias.target_path.startswith("freetree.")


def _methods(name: Any) -> list[Any]:
    members = [member for key, member in name.all_members.items() if key[0] != "_"] if name.is_class else []
    return [member for member in members if member.is_function or "property" in member.labels]


def on_env(env: Any, config: Any, **_: Any) -> None:
    """Every page has been rendered by now, so each object's anchor is known."""
    package = config.plugins["mkdocstrings"].get_handler("python").collect("freetree", {})
    for name in _exports(package):
        # A dialect's constants, type aliases and methods are specified by its library.
        in_dialect = name.path.startswith("freetree.compat.")
        if in_dialect and name.is_attribute:
            continue
        for one in [name] if in_dialect else [name, *_methods(name)]:
            if not one.has_docstring:
                log.warning("%s has no docstring", one.path)
        try:
            config.plugins["autorefs"].get_item_url(name.canonical_path)
        except KeyError:
            log.warning("%s is on no page of docs/api", name.path)
