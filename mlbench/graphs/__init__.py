"""The mathematics: operators with their NumPy references, graphs and models."""
