"""What `Index.add` did."""

from dataclasses import dataclass, field

from ragkit.events import Outcome, SourceDone, emit


@dataclass
class Report:
    """The sources by outcome. `failed` and `skipped` map each to its cause."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def note(self, source: str, outcome: Outcome, cause: str | None = None) -> None:
        if cause is None:
            getattr(self, outcome).append(source)
        else:
            getattr(self, outcome)[source] = cause
        emit(SourceDone(source, outcome, cause))

    def __str__(self) -> str:
        counts = [f"{len(sources):,} {outcome}" for outcome, sources in vars(self).items() if sources]
        return ", ".join(counts) or "nothing to index"
