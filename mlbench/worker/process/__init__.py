"""Servers and workers as processes: how they start, talk and end."""
