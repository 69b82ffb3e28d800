"""What freetree knows about the arrays of NumPy, torch and JAX. `libraries.py` is the way in."""
