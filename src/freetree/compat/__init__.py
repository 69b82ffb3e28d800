"""Other libraries' pytree APIs, each with its own registry, on freetree's engine."""
