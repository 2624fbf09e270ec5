"""Build the store benchmark's corpus: real passages from Debian's packages, embedded with MiniLM.

    apt-get install dict-gcide dict-wn dict-foldoc linux-doc-6.1 perl-doc python3.11-doc
    python benchmarks/corpus.py corpus/

Writes records.jsonl and vectors.npy, which `ragkit bench stores --data corpus/` also reads.
"""

import argparse
import gzip
import json
import random
import re
from pathlib import Path

import numpy as np

from ragkit.embedders import MiniLM

# Files, and their share of the corpus.
SOURCES = [
    ("dictd/gcide.dict.dz", 0.30),
    ("dictd/wn.dict.dz", 0.25),
    ("doc/linux-doc-6.1/html/_sources/**/*.txt", 0.23),
    ("doc/python3.11/html/_sources/**/*.txt", 0.11),
    ("perl/5*/pod/*.pod", 0.085),
    ("dictd/foldoc.dict.dz", 0.025),
]


def passages(pattern: str) -> list[str]:
    found: dict[str, None] = {}
    for path in sorted(Path("/usr/share").glob(pattern)):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".dz" else path.read_bytes()
        boundary = r"\n(?=\S)" if path.name.startswith("wn.") else r"\n\s*\n"
        for paragraph in re.split(boundary, data.decode(errors="replace")):
            text = " ".join(paragraph.split())
            if 80 <= len(text) <= 400 and sum(map(str.isalpha, text)) > 0.6 * len(text):
                found[text] = None
    return list(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=181_000)
    arguments = parser.parse_args()
    rng = random.Random(0)
    records = [
        {"text": text}
        for pattern, share in SOURCES
        for text in rng.sample(passages(pattern), round(share * arguments.size))
    ]
    rng.shuffle(records)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    (arguments.folder / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    embedder = MiniLM()
    texts = [record["text"] for record in records]
    vectors = [embedder.embed(texts[start : start + 2000]) for start in range(0, len(texts), 2000)]
    np.save(arguments.folder / "vectors.npy", np.concatenate(vectors))


if __name__ == "__main__":
    main()
