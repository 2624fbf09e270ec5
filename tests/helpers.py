import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
from fpdf import FPDF

from ragkit import Record, testing


class WordEmbedder(testing.WordEmbedder):
    """It keeps a list of the passages it was given, and can be made to fail."""

    def __init__(self):
        self.embedded = []
        self.poison = None

    def embed(self, texts, kind="passage"):
        if self.poison and any(self.poison in text for text in texts):
            raise RuntimeError("the model choked")
        if kind == "passage":
            self.embedded += texts
        return super().embed(texts, kind)


def write_pdf(path, pages, password=None):
    pdf = FPDF()
    pdf.set_font("helvetica")
    if password:
        pdf.set_encryption(owner_password="owner", user_password=password)
    for text in pages:
        pdf.add_page()
        pdf.multi_cell(0, text=text)
    pdf.output(str(path))
    return path


def random_vectors(count, dimension=8, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dimension)).astype(np.float32)


def put(store, metadata_by_id):
    records = [Record(id, f"common {id}", metadata) for id, metadata in metadata_by_id.items()]
    store.upsert(records, random_vectors(len(records)))


def bytes_under(folder):
    """Read by another process, since closing a file here would drop SQLite's locks on it."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def fill(store, first, count, label="n"):
    records = [Record(str(n), f"word{n % 50} filler " * 9, {label: n}) for n in range(first, first + count)]
    store.upsert(records, random_vectors(count, 32, seed=first))


def ids(found):
    return [item.id for item in found]


def restore_storage(path, schema):
    with closing(sqlite3.connect(path)) as old:
        old.executescript(Path(__file__).with_name("formats").joinpath(f"storage-{schema}.sql").read_text())
    return path
