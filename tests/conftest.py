import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from helpers import WordEmbedder
from ragkit import Index, Memory, open_store

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=8, help="how many writers the crash test kills")


@pytest.fixture(params=["folder", "memory"])
def store(request, tmp_path):
    with open_store(tmp_path / "store" if request.param == "folder" else ":memory:") as opened:
        yield opened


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
