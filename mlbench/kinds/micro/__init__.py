"""`micro`: a set-up function for each backend, which returns the callable of no arguments that is timed."""

# The settings that only the set-up function can apply. It gets those that it has a parameter for.
SETTINGS = ("device", "dtype", "compile")
