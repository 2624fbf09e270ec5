"""The one check of an argument that says how many."""

from numbers import Integral

from ragkit.errors import InputError


def check_count(name: str, given: int, least: int = 0, most: int | None = None) -> int:
    """NumPy's integers are taken too."""
    whole = type(given) is int or (isinstance(given, Integral) and not isinstance(given, bool))
    if not whole or given < least or (most is not None and given > most):
        allowed = f", {least} or more" if most is None else f" from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number{allowed}, not {given!r}")
    return int(given)
