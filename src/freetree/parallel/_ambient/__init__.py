"""What torch, JAX and others keep for each thread, and that a leaf must see wherever it runs."""
