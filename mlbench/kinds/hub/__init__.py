"""`hub`: a Hugging Face model, by its id or from a folder. It runs as a `factory` that loads it."""
