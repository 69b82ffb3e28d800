"""Where pickled treedefs look for their loader."""

from freetree._formats.treedef_pickle import load

__all__ = ["load"]
