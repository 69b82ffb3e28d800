"""Registries, treedefs, and flattening and mapping."""
