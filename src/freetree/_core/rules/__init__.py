"""How classes with fields, mappings and subclasses are taken apart."""
