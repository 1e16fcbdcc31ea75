"""Arguments, printing and exit status."""
