"""One short recipe per method: validate, build the graph, solve, store."""
