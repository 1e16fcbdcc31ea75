"""From a graph to native calls: layout, placement, loops and recurrences."""
