"""Checkpoint files: reading and writing them, their shards, and the record of the tree that they hold."""
