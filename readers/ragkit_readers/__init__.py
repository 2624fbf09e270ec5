"""ragkit's own readers, one file a format. They are found through the `ragkit.readers` entry points."""
