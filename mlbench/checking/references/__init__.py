"""The sources of truth that compute the right results themselves. See `truth.Reference`."""
