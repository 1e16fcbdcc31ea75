"""What the values in an experiment mean: settings, `${name}` and inputs, in all their spellings."""
