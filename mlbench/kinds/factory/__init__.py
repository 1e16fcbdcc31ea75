"""`factory`: the module, model or callable that the user's function returns."""
