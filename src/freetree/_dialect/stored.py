"""What a dialect's stored forms are made with."""

from freetree._formats.json_text import ShallowParser
from freetree._formats.treedef_pickle import dump as dump_treedef
from freetree._formats.treedef_pickle import load as load_treedef

__all__ = ["ShallowParser", "dump_treedef", "load_treedef"]
