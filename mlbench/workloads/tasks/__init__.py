"""Training to a target accuracy: its data, its models and its check."""
