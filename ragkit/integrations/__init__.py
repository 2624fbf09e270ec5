"""ragkit inside other frameworks. Each module needs its framework installed, and nothing here loads one."""
