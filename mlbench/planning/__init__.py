"""Hydra in, validated plain cases out."""
