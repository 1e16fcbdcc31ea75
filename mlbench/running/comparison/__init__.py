"""One comparison, from its plan to its records. `runner` leads through the rest."""
