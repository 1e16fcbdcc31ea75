"""`op`: one operator. It is run as a graph of one node."""
