"""Stores on servers: addresses, failures, several workers, and what each engine is asked."""

import hashlib
import multiprocessing
import socket
import ssl
import subprocess
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import psycopg
import pytest
from chromadb.api.shared_system_client import SharedSystemClient

from edge_server import EdgeServer
from helpers import WordEmbedder, ids, put, random_vectors
from ragkit import Document, F, Index, InputError, RagkitError, Record, StoreError, open_store
from ragkit.bench import Corpus, Workload
from ragkit.cli import main
from ragkit.filters import matches, parse
from ragkit.index.layout import IS_CHUNK, in_namespace
from ragkit.store import store_class
from ragkit_stores.chroma.filters import keys_of
from ragkit_stores.chroma.keywords import document_of
from ragkit_stores.postgres.filters import condition
from ragkit_stores.qdrant.points import point_id
from ragkit_stores.server import store as base
from ragkit_stores.server.shadows import Shadow
from ragkit_stores.server.terms import term_counts


@pytest.fixture(params=["postgres", "chroma", "edge"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def url(server):
    with store_class(server.url).scratch(server.url) as scratch:
        yield scratch


def documents(numbers):
    return [Document(f"doc{n}", f"text number {n}", {"n": n}) for n in numbers]


def failure(location):
    """All that a traceback would show of the error."""
    with pytest.raises(RagkitError) as caught:
        open_store(location)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://ana:hunter2@127.0.0.1:{port}/db",
        "postgresql://ana:hunter2/x@y@127.0.0.1:{port}/db?host=127.0.0.1",
        "postgresql://ana:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://ana:hunter2?x@127.0.0.1:{port}/db",
        "postgresql://ana:hunter2?x=y@127.0.0.1:{port}/db",
        "qdrant://127.0.0.1:{port}?api_key=x&hunter2",
        "chroma://127.0.0.1:{port}?api_key=hunter2%0Ax",
        "postgres://127.0.0.1:{port}/db?password=hunter2",
        "qdrant://127.0.0.1:{port}/name?api_key=hunter2",
        "qdrant://:hunter2@127.0.0.1:{port}",
        "chroma://127.0.0.1:{port}/name?api_key=hunter2",
    ],
)
def test_a_server_that_is_down_is_named_without_its_password(location, monkeypatch):
    monkeypatch.setattr(base, "PATIENCE_AT_OPEN", 0)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        shown = failure(location.format(port=not_listening.getsockname()[1]))
    assert "hunter2" not in shown
    assert "127.0.0.1" in shown or "store's URL" in shown


def test_refused_credentials(postgres, edge, capsys):
    assert main(["info", "--store", postgres.url.replace("s3cret", "hunter2")]) == 1
    (shown,) = capsys.readouterr().err.splitlines()
    assert "password authentication failed" in shown and "hunter2" not in shown
    edge.api_key = "right+key"
    shown = failure(f"{edge.url}?api_key=hunter2")
    assert "refused the API key" in shown and "hunter2" not in shown and len(edge.requests) == 1
    open_store(f"{edge.url}?api_key=right+key%0A").close()


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("qdrant://127.0.0.1:x/a", "no URL"),
        ("qdrant://127.0.0.1/a?shard=2", "no option 'shard'"),
        ("qdrant://127.0.0.1/a?shards=two", "whole number"),
        ("chroma:///folder", "no host"),
        ('postgresql://127.0.0.1/db?collection=a";drop', "collection's name"),
    ],
)
def test_addresses_that_are_wrong(location, cause):
    with pytest.raises(InputError, match=cause):
        open_store(location)


def test_collections_are_apart_and_last(server):
    first, second = (f"{server.url}?collection={name}" for name in ("A", "a"))
    with pytest.raises(StoreError, match="no store at"):
        open_store(first, create=False)
    with open_store(first) as one, open_store(second) as other, open_store(first) as again:
        assert again.count() == 0
        put(one, {"x": {}})
        assert (again.count(), other.count()) == (1, 0)


def test_a_newer_format_is_refused(url, monkeypatch):
    monkeypatch.setattr(base.ServerStore, "format", 0)
    with pytest.raises(StoreError, match="upgrade ragkit"):
        open_store(url)


def add_some(url, worker):
    with Index(url, embedder=WordEmbedder()) as index:
        for start in range(0, 300, 60):
            assert not index.add(documents(range(start + 30 * worker, start + 30 * worker + 60))).failed


def test_workers_create_and_fill_one_collection_at_once(server):
    url = f"{server.url}?collection=workers"
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(add_some, [url] * 3, range(3)))
    with open_store(url) as store:
        assert sorted(record.metadata["n"] for record in store.scan()) == list(range(360))


@pytest.mark.parametrize("server", ["postgres", "chroma"], indirect=True)
def test_a_crash_mid_ingest_is_named_and_the_same_call_completes(server, url, monkeypatch):
    class Crashing(WordEmbedder):
        def embed(self, texts, kind="passage"):
            if len(self.embedded) == 256:
                server.kill()
            return super().embed(texts, kind)

    with monkeypatch.context() as patch:
        patch.setattr(base, "PATIENCE", 0.2)
        with Index(url, embedder=Crashing()) as index, pytest.raises(StoreError, match="failed") as caught:
            index.add(documents(range(600)))
    assert "s3cret" not in str(caught.value)
    server.start()
    with Index(url, embedder=WordEmbedder()) as index:
        assert len(index.add(documents(range(600))).added) == 600 - 256
        server.kill()
        (restart := threading.Timer(0.3, server.start)).start()
        assert index.store.count() == 600  # it waits out a restart
        restart.join()
        assert sorted(hit.metadata["n"] for hit in index.search("text", k=1000)) == list(range(600))


def test_qdrant_is_asked_again_when_busy_and_in_requests_that_fit(edge, monkeypatch):
    with open_store(f"{edge.url}/big?shards=4&replicas=2") as store:
        edge.failures += [503, 0, 429, 0, 502]
        put(store, {"a": {}})
        options = edge.collections["big"].options
        assert [
            options[name] for name in ("shard_number", "replication_factor", "write_consistency_factor")
        ] == [4, 2, 2]
        store.upsert([Record(str(n), '"' * 4_000_000) for n in range(5)], random_vectors(5))
        with pytest.raises(InputError, match="'huge' is larger"):
            store.upsert([Record("small"), Record("huge", "\n" * 17_000_000)], random_vectors(2))
        assert store.count() == 6
    monkeypatch.setattr(base, "PATIENCE", 0.1)
    with open_store(f"{edge.url}/big") as store, pytest.raises(StoreError, match="503"):
        edge.failures += [503] * 9
        store.count()


def test_the_requests_of_a_qdrant_ingest_and_search(edge):
    with open_store(edge.url) as store:
        put(store, {str(n): {"n": n} for n in range(20)})
        store.search(random_vectors(1), 10, F("n") > 1)
        edge.requests.clear()
        put(store, {str(n): {"n": n} for n in range(2500)})
        store.search(random_vectors(1), 10, F("n") > 2)
        store.search_text("common", 10, F("n") > 2)
        assert edge.requests == ["PUT /points"] * 3 + ["POST /points/query"] * 2


def test_qdrant_over_tls(tmp_path, monkeypatch):
    certificate = tmp_path / "server.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", certificate, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *subject, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with EdgeServer(tmp_path, tls=context) as server:
        assert "CERTIFICATE_VERIFY_FAILED" in failure(f"{server.url}?tls=true")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with open_store(f"{server.url}?tls=true") as store:
            put(store, {"a": {}})
            assert store.count() == 1


def test_a_qdrant_folder_lasts_and_holds_several_collections(tmp_path):
    with (
        open_store(f"qdrant://{tmp_path}") as store,
        open_store(f"qdrant://{tmp_path}?collection=other") as other,
    ):
        put(store, {"a": {}})
        assert other.count() == 0
    with open_store(f"qdrant://{tmp_path}", create=False) as store:
        assert ids(store.scan()) == ["a"]


def test_someone_elses_collection_is_left_alone(postgres, chroma, edge):
    import chromadb
    from qdrant_client import QdrantClient

    chromadb.HttpClient(
        "127.0.0.1", chroma.port, settings=chromadb.Settings(anonymized_telemetry=False)
    ).create_collection("theirs")
    QdrantClient(port=edge.server_port, host="127.0.0.1", check_compatibility=False).create_collection(
        "theirs", {}
    )
    with psycopg.connect(postgres.url) as connection:
        connection.execute("CREATE TABLE ragkit_theirs ()")
    for server in (postgres, chroma, edge):
        with pytest.raises(StoreError, match="exists"):
            open_store(f"{server.url}?collection=theirs")


def test_two_replacements_at_once_do_not_delete_each_other(url):
    with open_store(url) as first, open_store(url) as second:
        write = first._write
        first._write = lambda batch: (
            write(batch),
            second.replace("doc == 1", [Record("b", "", {"doc": 1})], [[1, 0]]),
        )
        first.replace("doc == 1", [Record("a", "", {"doc": 1})], [[0, 1]])
        assert first.count() == 1


def test_postgres_with_other_schemas_and_isolation_and_a_dropped_table(postgres):
    options = "-c search_path%3Dtenant,public -c default_transaction_isolation%3Dserializable"
    public, tenant = (f"{postgres.url}?collection=same{more}" for more in ("", f"&options={options}"))
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA tenant")
        with open_store(public) as one, open_store(tenant) as other, ThreadPoolExecutor(3) as pool:
            put(one, {"a": {}, "b": {}})
            list(
                pool.map(
                    lambda n: other.replace("doc == 1", [Record(str(n), "", {"doc": 1})], [[1, 0]]), range(30)
                )
            )
            assert (one.count(), other.count()) == (2, 1)
            with pytest.raises(InputError, match="bytes"):
                put(one, {"x" * 3000: {}})
        connection.execute("DROP TABLE ragkit_same")
    with open_store(public) as again:
        again.upsert([Record("a")], [[1, 2, 3]])
        assert again.count() == 1


def test_postgres_keeps_its_recall_with_its_index(postgres, tmp_path):
    workload = Workload.prepare(Corpus.generated(12_000, 64), tmp_path, queries=20)
    with (
        open_store(f"{postgres.url}?collection=indexed") as store,
        psycopg.connect(postgres.url, autocommit=True) as connection,
    ):
        for batch in workload.batches():
            store.upsert(*batch)
        store.optimize()
        for shape, queries in workload.shapes.items():
            found = [
                len(
                    query.best.intersection(
                        map(int, ids(store.search(query.vector, 10, query.conditions.filter())))
                    )
                )
                / query.expected
                for query in queries
            ]
            assert np.mean(found) >= 0.95, shape
        (plan,) = connection.execute(
            """SELECT obj_description('"ragkit_indexed:embedding"'::regclass)::json"""
        ).fetchone()
        assert plan["probes"] < 0.7 * plan["lists"]  # or else the index would go unused


def test_postgres_indexes_its_commonest_ranges(postgres):
    fields = [
        {"n": n, "at": f"2026-01-{n % 28 + 1:02}", "both": [n / 3, -n], "_own": n} for n in range(10_000)
    ]
    wheres = ["n >= 50 and n < 53", "at > 2026-01-27 and n < 30", "both > 3332.5", "not n >= 2", "_own < 2"]
    with (
        open_store(f"{postgres.url}?collection={'r' * 40}") as store,
        psycopg.connect(postgres.url, autocommit=True) as connection,
    ):
        store.upsert([Record(str(each["n"]), "", each) for each in fields], random_vectors(len(fields)))
        for _ in range(2):
            store.optimize()
        connection.execute("SET enable_seqscan = off")
        indexed = []
        for where in wheres:
            expected = {str(each["n"]) for each in fields if matches(where, each)}
            assert set(ids(store.search(np.ones(8), 10, where))) == expected != set()
            plan = connection.execute(
                f"EXPLAIN SELECT FROM ragkit_{'r' * 40} WHERE {condition(parse(where))}"
            )
            indexed.append("Index Cond" in str(plan.fetchall()))
        assert indexed == [True, True, True, False, False]


def test_a_closed_chroma_store_leaves_no_socket_and_no_client(chroma):
    def held():
        return len(psutil.Process().net_connections()), len(SharedSystemClient._identifier_to_system)

    before = held()
    for _ in range(5):
        with open_store(f"{chroma.url}/closed") as store:
            store.count()
        store.close()
    assert all(now <= then for now, then in zip(held(), before, strict=True))


def test_postgres_finds_a_small_tenant_with_no_namespace_by_an_index(postgres):
    records = [Record(str(n), "", {"_ragkit": {"namespace": "big"} if n > 2 else {}}) for n in range(10_000)]
    with (
        open_store(f"{postgres.url}?collection=tenants") as store,
        psycopg.connect(postgres.url, autocommit=True) as connection,
    ):
        store.upsert(records, random_vectors(len(records)))
        store.optimize()
        where = in_namespace(None) & IS_CHUNK
        assert sorted(ids(store.search(np.ones(8), 10, where))) == ["0", "1", "2"]
        plan = connection.execute(f"EXPLAIN SELECT text FROM ragkit_tenants WHERE {condition(where)}")
        assert "ragkit_tenants:unnamed" in str(plan.fetchall())


def test_postgres_looks_a_long_list_up_in_its_index_before_any_optimize(postgres):
    records = [Record(f"{n:04}", "rare" if n == 7 else "common", {"n": n}) for n in range(9000)]
    with (
        open_store(f"{postgres.url}?collection=lists") as store,
        open_store(":memory:") as local,
        psycopg.connect(postgres.url, autocommit=True) as connection,
    ):
        for each in (store, local):
            each.upsert(records, random_vectors(9000))
        few, most = F("n").any_of(range(0, 9000, 50)), F("n").any_of(range(5, 8000))
        plan = connection.execute(f"EXPLAIN SELECT id FROM ragkit_lists WHERE {condition(few)}")
        assert "ragkit_lists:tokens" in str(plan.fetchall())
        assert ids(store.scan(most)) == ids(records[5:8000])
        ours, theirs = (each.search_text("rare", 1, most)[0].score for each in (store, local))
        assert ours == pytest.approx(theirs, rel=1e-4)


def test_the_stored_forms_have_not_changed():
    shadow = Shadow.of({"a": [0.1, 2, "2024-01-15T00:00:00.000001", True, {"b": None}]})
    keys = keys_of(shadow)
    forms = (
        sorted(keys.pop("tokens")),
        sorted(keys.items()),
        term_counts("Cats"),
        document_of("Cats"),
        point_id("a"),
    )
    assert hashlib.sha256(repr(forms).encode()).hexdigest()[:16] == "f8410e35a017395b"
