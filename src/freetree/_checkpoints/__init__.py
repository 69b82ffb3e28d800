"""Checkpoint files. `save.py`, `save_map.py` and `load.py` are the ways in, and docs/formats.md specifies the files."""
