"""Loading, calling and watching the user's code."""
