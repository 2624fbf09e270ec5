"""Real servers on loopback, which tests can stop and start."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import uvicorn
from huggingface_hub import snapshot_download

PASSWORD = "s3cret/p@ss"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def needed(program):
    return shutil.which(program) or pytest.skip(f"needs {program} on the PATH")


@contextmanager
def serving(app):
    """The URL of an ASGI app on uvicorn."""
    server = uvicorn.Server(uvicorn.Config(app, port=(port := free_port()), log_level="warning"))
    (thread := threading.Thread(target=server.run)).start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join()


class Server:
    kill_signal, owner = signal.SIGKILL, None

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="ragkit-test-")), free_port()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, user=self.owner, cwd=self.folder
            )
        while self.process.poll() is None:
            with suppress(OSError):
                if self.is_ready():
                    return
            time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text())

    def is_ready(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    def kill(self):
        self.process.send_signal(self.kill_signal)
        self.process.wait()


class Postgres(Server):
    kill_signal = signal.SIGQUIT  # a crash, but one that takes its children with it

    def __init__(self):
        if "POSTGRES_BIN" in os.environ:
            program = Path(os.environ["POSTGRES_BIN"], "postgres")
        elif not (program := shutil.which("postgres")) or not any(
            Path(program).parents[1].glob("share/**/vector.control")
        ):
            pytest.skip("needs Postgres with pgvector: set POSTGRES_BIN to the folder of its programs")
        super().__init__()
        self.bin = Path(program).parent
        if os.geteuid() == 0:  # which Postgres refuses to be
            self.owner = "nobody"
            shutil.chown(self.folder, self.owner)
        (self.folder / "password").write_text(PASSWORD)
        options = [
            "-U",
            "ragkit",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-sync",
            "data",
        ]
        subprocess.run(
            [self.bin / "initdb", *options], user=self.owner, cwd=self.folder, check=True, capture_output=True
        )
        self.command = [program, "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        self.url = f"postgresql://ragkit:s3cret%2Fp%40ss@127.0.0.1:{self.port}/postgres"

    def is_ready(self):
        return not subprocess.run(
            [self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        ).returncode


class Chroma(Server):
    def __init__(self):
        super().__init__()
        program = Path(sys.executable).with_name("chroma")
        self.command = [program, "run", "--path", "data", "--host", "127.0.0.1", "--port", str(self.port)]
        self.url = f"chroma://127.0.0.1:{self.port}"


class Redis(Server):
    def __init__(self):
        program = needed("redis-server")
        super().__init__()
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        self.command = [program, "--bind", "127.0.0.1", "--port", str(self.port), *durable]
        self.url = f"redis://127.0.0.1:{self.port}"


class Ollama(Server):
    """With SmolLM2-135M-Instruct as `smol`, and all-MiniLM-L6-v2 as `mini`."""

    kill_signal = signal.SIGTERM  # so that it ends the model's process too

    def __init__(self):
        if not (program := shutil.which("ollama", path=os.environ.get("OLLAMA_BIN"))):
            pytest.skip("needs Ollama: set OLLAMA_BIN to the folder of its program")
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        settings = [f"HOME={self.folder}", f"OLLAMA_MODELS={self.folder}/models", f"OLLAMA_HOST={self.url}"]
        self.command = ["env", *settings, "OLLAMA_NO_CLOUD=1", program, "serve"]

    def start(self):
        super().start()
        self._create(self._fetch("smol", "HuggingFaceTB/SmolLM2-135M-Instruct"))
        mini = self._fetch("mini", "sentence-transformers/all-MiniLM-L6-v2")
        # Ollama's importer flattens subfolders, so the settings for pooling move up.
        pooling, config = (
            json.loads((mini / each).read_text()) for each in ("1_Pooling/config.json", "config.json")
        )
        (mini / "config.json").write_text(json.dumps(config | pooling))
        (mini / "modules.json").write_text((mini / "modules.json").read_text().replace("1_Pooling", "."))
        shutil.rmtree(mini / "1_Pooling")
        self._create(mini)

    def _fetch(self, name, repository):
        files = snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"])
        return shutil.copytree(files, self.folder / name)  # Ollama follows no links

    def _create(self, model):
        (self.folder / "Modelfile").write_text(f"FROM ./{model.name}")
        subprocess.run(
            [*self.command[:-1], "create", model.name], cwd=self.folder, check=True, capture_output=True
        )
