"""Who a request is from, as the application has established it."""

from dataclasses import dataclass

from ragkit.filters import Where, parse_restriction
from ragkit.messages import check_name


@dataclass(frozen=True)
class Caller:
    user: str
    where: Where = None
    """Joined to every search that is made for them."""
    group: str | None = None

    def __post_init__(self) -> None:
        check_name("user", self.user)
        parse_restriction(self.where)
