"""Mapping large arrays in blocks."""
