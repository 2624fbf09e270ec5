"""Both providers, and the embedder for endpoints, against a real server."""

import pytest
from pydantic import BaseModel

from ragkit import Agent, Document, EmbedderError, Index, MiniLM, ModelError
from ragkit.agent import TextDelta
from ragkit.providers import Anthropic, OpenAI
from servers import Ollama

CONFIG = {"temperature": 0, "max_tokens": 30}


@pytest.fixture(scope="module")
def ollama():
    with Ollama() as server:
        yield server


@pytest.fixture(params=["openai", "anthropic"])
def connect(request, ollama):
    kind, url = (OpenAI, f"{ollama.url}/v1") if request.param == "openai" else (Anthropic, ollama.url)
    return lambda model="smol": kind(model, base_url=url, api_key="none", config=CONFIG)


def test_an_agent_chats_streams_and_stops(connect):
    agent = Agent(connect(), instructions="Answer briefly.")
    state = agent.chat("What is the capital of France?", user="ana")
    assert "Paris" in state.text and min(vars(state.usage).values()) > 0
    *chunks, finished = agent.stream("And of Italy?", user="ana")
    assert (
        "".join(chunk.text for chunk in chunks if isinstance(chunk, TextDelta)) == finished.state.text != ""
    )
    assert finished.state.usage.input_tokens > state.usage.input_tokens
    for chunk in agent.stream("Tell a long story about a dragon.", user="ana", config={"max_tokens": 2000}):
        if isinstance(chunk, TextDelta):
            break
    assert agent.messages(user="ana")[-1].status == "stopped"
    with pytest.raises(ModelError, match="404"):
        connect("missing").chat("Hi")


def test_structured_output(ollama, monkeypatch):
    class Country(BaseModel):
        capital: str

    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    country = Agent("ollama:smol", config=CONFIG).structured(
        Country, "What is the capital of France?", user="ana"
    )
    assert "Paris" in country.capital


def test_an_index_embeds_through_it(ollama, monkeypatch, tmp_path):
    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    notes = [Document(f"note{n}", f"Invoice {n} is due in {n} days.") for n in range(100)]
    with Index(tmp_path, embedder="ollama:mini") as index:
        assert not index.add([*notes, Document("leave", "Parents get sixteen weeks off. " * 200)]).failed
    with Index(tmp_path, embedder="ollama:mini") as index:
        hit = index.search("time off for a new baby", mode="vector")[0]
    passage, query = MiniLM("fp32").embed([hit.text, "time off for a new baby"])
    assert (hit.source, hit.score) == ("leave", pytest.approx(passage @ query, abs=0.01))
    with pytest.raises(EmbedderError, match="404"):
        Index(":memory:", embedder="ollama:missing").add(notes)
