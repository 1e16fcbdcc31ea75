"""Running a Keras layer or model on any backend that Keras has. `models` is the entry point."""
