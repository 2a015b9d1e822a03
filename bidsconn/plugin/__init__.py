"""The plugin system: hooks, the records they yield, and the registry that loads them."""
