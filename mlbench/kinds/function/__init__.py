"""`function`: the user's function for each backend, with an optional NumPy reference."""
