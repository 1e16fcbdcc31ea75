"""`model`: a shipped graph, with seeded weights and a loss. It is run as a graph."""
