"""Index a folder of PDFs and text, end to end, beside LangChain's usual pipeline. Then fastembed.

python benchmarks/pipeline.py folder/
"""

import argparse
import random
import tempfile
from pathlib import Path

from indexing import MODEL, compare, python
from ragkit import MiniLM, open_store
from ragkit.embedders import minilm

# FAISS, which loads faster than Chroma; no overlap, which would add work; and no network call.
LANGCHAIN = f"""
import sys, time
marks = [time.perf_counter()]
from pathlib import Path
from langchain_community.document_loaders import PyPDFLoader, TextLoader
from langchain_community.vectorstores import FAISS
from langchain_huggingface import HuggingFaceEmbeddings
from langchain_text_splitters import RecursiveCharacterTextSplitter
from transformers import AutoTokenizer
model = HuggingFaceEmbeddings(model_name="{MODEL}", model_kwargs={{"local_files_only": True}})
tokenizer = AutoTokenizer.from_pretrained("{MODEL}", local_files_only=True)
marks.append(time.perf_counter())
loaders = {{".pdf": PyPDFLoader, ".txt": TextLoader, ".md": TextLoader}}
files = [path for path in Path(sys.argv[1]).rglob("*") if path.suffix in loaders]
documents = [page for path in files for page in loaders[path.suffix](str(path)).load()]
marks.append(time.perf_counter())
sizes = {{"chunk_size": 254, "chunk_overlap": 0}}
splitter = RecursiveCharacterTextSplitter.from_huggingface_tokenizer(tokenizer, **sizes)
chunks = splitter.split_documents(documents)
marks.append(time.perf_counter())
FAISS.from_documents(chunks, model).save_local(sys.argv[2])
marks.append(time.perf_counter())
print(len(chunks), "chunks; start, read, split, embed:", [round(b - a, 1) for a, b in zip(marks, marks[1:])])
"""


def fastembed_on_the_same_file():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source, file = ModelSource(hf=minilm.REPOSITORY), minilm.WEIGHTS["int8"].file
    TextEmbedding.add_custom_model("same", PoolingType.MEAN, True, source, MiniLM.dimension, file)
    model = TextEmbedding("same")
    model.model.tokenizer.enable_truncation(MiniLM.max_tokens)  # the repository's default cuts at 128
    model.model.tokenizer.enable_padding()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        stores = []

        def ours() -> None:
            stores.append(tempfile.mkdtemp(dir=temporary))
            python("-m", "ragkit", "index", arguments.folder, "--store", stores[-1])

        def theirs() -> None:
            print(python("-c", LANGCHAIN, arguments.folder, temporary), end="")

        compare("End to end", ours, theirs, arguments.rounds, "LangChain")
        with open_store(stores[-1]) as store:
            texts = [record.text for record in store.scan()]
    print(f"ragkit made {len(texts)} chunks")
    sample = sorted(random.Random(0).sample(texts, min(128, len(texts))), key=len)
    embedder, peer = MiniLM(), fastembed_on_the_same_file()
    embedder.embed(sample[:2])
    for size in (1, 8, 256):
        name = f"Embedding {len(sample)} chunks in batches of {size}"
        compare(
            name, lambda: embedder.embed(sample), lambda n=size: list(peer.embed(sample, n)), 3, "fastembed"
        )


if __name__ == "__main__":
    main()
