"""sparsekt-adaptive: the network, and the two kinds of statistics that it reads."""
