"""Records, their statistics and the archive that holds them. Nothing here needs a framework."""
