"""What a dialect's stored forms are made with."""

from freetree._formats.json_text import parse as parse_json
from freetree._formats.names import find_global
from freetree._formats.treedef_pickle import dump as dump_treedef
from freetree._formats.treedef_pickle import load as load_treedef
from freetree._formats.values import Codec, Form

__all__ = ["Codec", "Form", "dump_treedef", "find_global", "load_treedef", "parse_json"]
