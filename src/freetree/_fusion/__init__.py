"""Proving that a leaf function is pure, tracing it, and compiling it for the engine. docs/fusion.md has the plan."""
