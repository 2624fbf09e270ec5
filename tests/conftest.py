import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

from edge_server import EdgeServer
from helpers import WordEmbedder
from model_server import ModelServer
from ragkit import Index, Memory, open_store
from ragkit.storage import Storage
from ragkit.store import store_class
from servers import Chroma, Postgres, needed

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=8, help="how many processes each crash test kills")


@pytest.fixture(params=["folder", "memory"])
def store(request, tmp_path):
    with open_store(tmp_path / "store" if request.param == "folder" else ":memory:") as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def chroma():
    with Chroma() as server:
        yield server


@pytest.fixture
def edge(tmp_path_factory):
    with EdgeServer(tmp_path_factory.mktemp("edge")) as server:
        yield server


@pytest.fixture
def edge_without_indexes(edge):
    edge.strict = False
    return edge


@pytest.fixture(
    params=["folder", "postgres", "chroma", "qdrant local mode", "edge", "edge_without_indexes"]
    + ["qdrant server"] * ("QDRANT_URL" in os.environ)
)
def location(request, tmp_path):
    """Of a new store, on each engine."""
    given = {
        "folder": str(tmp_path),
        "qdrant local mode": "qdrant://:memory:",
        "qdrant server": os.environ.get("QDRANT_URL", "").replace("http://", "qdrant://"),
    }
    place = given.get(request.param) or request.getfixturevalue(request.param).url
    if place.startswith("https://"):
        place = f"qdrant{place.removeprefix('https')}?tls=true"
    with store_class(place).scratch(place) as scratch:
        yield scratch


@pytest.fixture
def embedder():
    return WordEmbedder()


@pytest.fixture
def index(tmp_path, embedder):
    with Index(tmp_path / "kb", embedder=embedder) as opened:
        yield opened


@pytest.fixture
def memory(store, embedder):
    return Memory(store, embedder=embedder)


@pytest.fixture
def docs(tmp_path):
    folder = (tmp_path / "docs").resolve()
    (folder / "team").mkdir(parents=True)
    (folder / "leave.md").write_text(
        "# Leave\n\nParental leave lasts sixteen weeks.\n\n## Sick\n\nCall your manager."
    )
    (folder / "team" / "Deploy.TXT").write_text("Deployments happen on Tuesdays after the tests pass.")
    return folder


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], capture_output=True)


@pytest.fixture
def model_server(monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key")
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """Runs a script of tests/clients, with JSON in and out."""
    folder, here = tmp_path_factory.mktemp("clients"), Path(__file__).parent
    shutil.copytree(here / "clients", folder, dirs_exist_ok=True)
    shutil.copy(here.parent / "ragkit/streaming/receiver.js", folder)
    subprocess.run([needed("npm"), "install", "--no-audit", "--silent"], cwd=folder, check=True)

    def run(script, given):
        done = subprocess.run(
            ["node", script], input=json.dumps(given), cwd=folder, capture_output=True, text=True, timeout=100
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def new_database(postgres):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    return f"{postgres.url}?options=-csearch_path%3D{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def durable(request, tmp_path):
    """The location of a new storage."""
    return (
        tmp_path / "runs.db"
        if request.param == "sqlite"
        else new_database(request.getfixturevalue("postgres"))
    )


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def storage(request, tmp_path):
    place = {"memory": None, "sqlite": tmp_path / "runs.db"}
    location = (
        place[request.param] if request.param in place else new_database(request.getfixturevalue("postgres"))
    )
    with Storage(location) as opened:
        yield opened
