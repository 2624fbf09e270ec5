"""ragkit's own stores. They are found through the `ragkit.stores` entry points."""
