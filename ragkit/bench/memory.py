"""Score a memory on conversations whose questions have known evidence."""

import time
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files
from statistics import fmean, median

from ragkit.bench.conversations import Conversation
from ragkit.memory import Memory


@dataclass(frozen=True)
class MemoryResult:
    turns: int
    questions: int
    skipped: int
    k: int
    recall: float
    """The share of a question's evidence among the top k turns, averaged over the questions."""
    by_category: dict[str, float]
    by_conversation: list[float | None]
    rendered_recall: float
    """The same, counting nothing for a question that `render` took to be unrelated."""
    silent_on_general: float
    """The share of general-knowledge questions for which `render` gave nothing."""
    silent_on_others: float | None
    """Likewise, of the questions about the next conversation."""
    add_ms: float
    """The median for one call: of a turn, or of a session."""
    recall_ms: float


def measure_memory(
    memory: Memory, conversations: list[Conversation], k: int = 10, *, one_at_a_time: bool = False
) -> MemoryResult:
    """Each conversation becomes a user of `memory`."""
    general = files(__package__).joinpath("unrelated.txt").read_text().splitlines()
    adding, recalling, rendered = [], [], []
    silent_on_general: list[bool] = []
    silent_on_others: list[bool] = []
    by_category: dict[str, list[float]] = defaultdict(list)
    by_conversation: list[list[float]] = []
    reranker = memory.reranker
    for number, conversation in enumerate(conversations):
        user = f"conversation {number + 1}"
        for session, messages in conversation.sessions.items():
            for batch in [[message] for message in messages] if one_at_a_time else [messages]:
                started = time.perf_counter()
                memory.add(batch, user=user, session=session)
                adding.append(time.perf_counter() - started)
        now = max(
            (turn.created_at for turns in conversation.sessions.values() for turn in turns[-1:]),
            default=None,
            key=str,
        )
        by_conversation.append([])
        for asked in conversation.questions:
            started = time.perf_counter()
            found = memory.recall(asked.question, user=user, k=k, now=now)
            recalling.append(time.perf_counter() - started)
            share = len(asked.evidence & {item.message_id for item in found}) / len(asked.evidence)
            by_category[asked.category].append(share)
            by_conversation[-1].append(share)
            rendered.append(share * bool(memory.render(found)))
        following = conversations[(number + 1) % len(conversations)]
        others = [] if following is conversation else [asked.question for asked in following.questions]
        memory.reranker = None  # it is slow, and has no say in this
        for silences, questions in ((silent_on_general, general), (silent_on_others, others)):
            silences += [not memory.render(memory.recall(text, user=user, now=now)) for text in questions]
        memory.reranker = reranker
    return MemoryResult(
        turns=sum(len(messages) for each in conversations for messages in each.sessions.values()),
        questions=len(recalling),
        skipped=sum(conversation.skipped for conversation in conversations),
        k=k,
        recall=fmean(share for shares in by_conversation for share in shares),
        by_category={category: fmean(shares) for category, shares in sorted(by_category.items())},
        by_conversation=[fmean(shares) if shares else None for shares in by_conversation],
        rendered_recall=fmean(rendered),
        silent_on_general=fmean(silent_on_general),
        silent_on_others=fmean(silent_on_others) if silent_on_others else None,
        add_ms=median(adding) * 1000,
        recall_ms=median(recalling) * 1000,
    )
