"""How good a ranking is: metrics, offline estimates and interleaving, all on arrays."""
