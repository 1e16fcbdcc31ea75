"""A YAML file as plain data, with the line of each key. Nothing here knows what a key means."""
