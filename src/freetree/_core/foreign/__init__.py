"""JAX's and torch's node types, as freetree's: the half of the bridge that needs no call."""
