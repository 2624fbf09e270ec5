"""Who a request is from, as the application has established it."""

from dataclasses import dataclass

from ragkit.errors import FilterError
from ragkit.filters import Where, parse
from ragkit.messages import check_name


@dataclass(frozen=True)
class Caller:
    user: str
    where: Where = None
    """Joined to every search that is made for them."""
    group: str | None = None

    def __post_init__(self) -> None:
        check_name("user", self.user)
        if parse(self.where) is None and self.where is not None:  # most often a tenant that was not filled in
            raise FilterError("the caller's filter is empty: leave it out to let them search everything")
