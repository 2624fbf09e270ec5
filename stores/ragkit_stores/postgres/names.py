"""What a collection's table and indexes are called. This is a stored format."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    schema: str
    """Quoted already."""
    collection: str

    @property
    def table(self) -> str:
        return f'{self.schema}."ragkit_{self.collection}"'

    def index(self, purpose: str) -> str:
        """Without the schema, as CREATE INDEX wants it. No collection's name has a colon."""
        return f'"ragkit_{self.collection}:{purpose}"'
