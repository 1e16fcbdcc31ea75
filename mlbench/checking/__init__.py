"""Deciding whether a contender computed the right thing. Arrays in, verdicts out."""
