"""Every figure in docs/benchmarks.md, by its section. All of them take some three hours on two cores.

    apt-get install dict-gcide dict-wn dict-foldoc linux-doc-6.1 perl-doc python3.11-doc
    apt-get install developers-reference maint-guide pandoc
    pip install ".[dev]" -r benchmarks/requirements.txt
    python benchmarks/everything.py DATA [SECTION...] --postgres URL --chroma URL --qdrant URL

DATA holds scifact/, nfcorpus/ and cranfield/ in BEIR's layout, and LoCoMo's JSON file, at any depth.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from ragkit.store import without_secrets

HERE = Path(__file__).parent
MANUAL = Path("/usr/share/doc/python3.11/html/_sources")
PDFS = (
    "/usr/share/developers-reference/developers-reference.pdf",
    "/usr/share/doc/maint-guide/maint-guide.en.pdf",
)


def python(script: str, *arguments: object) -> None:
    target = [HERE / script] if script.endswith(".py") else ["-m", script]
    print("\n$", script, *(without_secrets(str(each)) for each in arguments), flush=True)
    subprocess.run([sys.executable, *target, *map(str, arguments)], check=True)


class Sections:
    def __init__(self, data: Path, work: Path, servers: dict[str, str]) -> None:
        self._data, self._work, self._servers = data, work, servers

    def stores(self):
        peers = ["--peers", "zvec-int8", "qdrant-int8", "lancedb"]
        python("stores.py", "--data", self._corpus(), *peers, "--plot", self._work / "latency.svg")

    def million(self):
        python("stores.py", "--size", 1_000_100, "--queries", 100, "--peers", "zvec-int8", "qdrant-int8")

    def servers(self):
        options = {"postgres": ["--queries", 20], "chroma": ["--queries", 10], "qdrant": ["--size", 20_000]}
        for name, own in options.items():
            if name in self._servers:
                python("servers.py", self._servers[name], "--data", self._corpus(), *own)
            else:
                print(f"\nLeft out, since there is no --{name}")

    def retrieval(self):
        *others, cranfield = self._labelled()
        for folder in others:
            python("ragkit", "bench", "retrieval", folder)
        python(
            "ragkit", "bench", "retrieval", cranfield, *(f"--store={url}" for url in self._servers.values())
        )

    def memory(self):
        python("ragkit", "bench", "memory", five := self._conversations(5))
        python("ragkit", "bench", "memory", five, "--rerank")
        python("memory.py", "peers", self._conversations(3))
        python("memory.py", "growth", five)

    def indexing(self):
        python("pipeline.py", self._mixed())
        python("indexing.py", MANUAL)

    def weights(self):
        python("weights.py", *self._labelled())

    def workflows(self):
        python("workflows.py")

    def agents(self):
        python("agents.py")

    def serving(self):
        python("serving.py", self._mixed())

    def scaling(self):
        python("scaling.py")

    def crashes(self):
        for tests, kills in (("test_store_durability.py", 200), ("test_workflow_durability.py", 100)):
            python("pytest", "-q", HERE.parent / "tests" / tests, "-k", "killed", "--kills", kills)

    def _corpus(self) -> Path:
        if not (self._work / "corpus/vectors.npy").exists():
            python("corpus.py", self._work / "corpus")
        return self._work / "corpus"

    def _mixed(self) -> Path:
        folder = shutil.copytree(MANUAL / "tutorial", self._work / "mixed", dirs_exist_ok=True)
        for pdf in PDFS:
            shutil.copy(pdf, folder)
        return folder

    def _labelled(self) -> list[Path]:
        return [self._find(name) for name in ("scifact", "nfcorpus", "cranfield")]

    def _conversations(self, count: int) -> Path:
        first = json.loads(self._find("locomo*.json").read_text())[:count]
        (file := self._work / f"conversations-{count}.json").write_text(json.dumps(first))
        return file

    def _find(self, pattern: str) -> Path:
        return next(self._data.rglob(pattern), None) or sys.exit(f"there is no {pattern} in {self._data}")


def main() -> None:
    names = [name for name in vars(Sections) if not name.startswith("_")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=names, help=", ".join(names))
    parser.add_argument(
        "--work", type=Path, default=Path(".ragkit-bench"), help="keeps the corpus and the plot"
    )
    for server in (servers := ("postgres", "chroma", "qdrant")):
        parser.add_argument(f"--{server}", metavar="URL")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(names):
        parser.error(f"there is no section {min(unknown)}")
    given.work.mkdir(exist_ok=True)
    sections = Sections(
        given.data, given.work, {name: url for name in servers if (url := getattr(given, name))}
    )
    for name in given.sections:
        getattr(sections, name)()


if __name__ == "__main__":
    main()
