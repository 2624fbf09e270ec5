"""Other embedded vector stores, as contenders. Each has an index on every field that is filtered."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ragkit import Record
from ragkit.bench import Contender, Query
from ragkit.bench.workload import Conditions
from ragkit.records import Vectors

os.environ.setdefault("LANCEDB_LOG", "error")  # or it prints a notice on every query

Batches = Iterable[tuple[list[Record], Vectors]]
LABELS = ("topic", "subtopic", "tenant")
BEAM_WIDTHS = (10, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048)


def sql(conditions: Conditions, has_any: str) -> str | None:
    parts = []
    if conditions.equal:
        parts.append("{} = '{}'".format(*conditions.equal))
    if conditions.unequal:
        parts.append("{} != '{}'".format(*conditions.unequal))
    if conditions.price:
        parts.append("price >= {} AND price < {}".format(*conditions.price))
    if conditions.tags:
        parts.append(has_any.format(", ".join(map(repr, conditions.tags))))
    return " AND ".join(parts) or None


class Peer(Contender):
    efforts: Any = (("exact",), BEAM_WIDTHS)

    def __init__(self, name: str, folder: Path, *, int8: bool = False) -> None:
        self.name, self.folder, self.int8 = name, folder, int8
        self.path = str(folder / "data")


class QdrantEdge(Peer):
    def build(self, batches: Batches, dimension: int) -> None:
        import qdrant_edge as q

        Path(self.path).mkdir(parents=True)
        config = q.EdgeConfig(
            vectors=q.EdgeVectorParams(dimension, q.Distance.Cosine),
            on_disk_payload=False,
            quantization_config=q.ScalarQuantizationConfig(q.ScalarType.Int8, always_ram=True)
            if self.int8
            else None,
            optimizers=q.EdgeOptimizersConfig(default_segment_number=1, max_segment_size=10**8),
        )
        self.shard = q.EdgeShard.create(self.path, config)
        for field in (*LABELS, "tags"):
            self.shard.update(q.UpdateOperation.create_field_index(field, q.PayloadSchemaType.Keyword))
        self.shard.update(q.UpdateOperation.create_field_index("price", q.PayloadSchemaType.Integer))
        for records, vectors in batches:
            pairs = zip(records, vectors.tolist(), strict=True)
            points = [q.Point(int(r.id), vector, {"text": r.text, **r.metadata}) for r, vector in pairs]
            self.shard.update(q.UpdateOperation.upsert_points(points))
        self.shard.optimize()
        self.shard.flush()

    def open(self) -> None:
        import qdrant_edge

        self.q, self.shard = qdrant_edge, qdrant_edge.EdgeShard.load(self.path)

    def search(self, query: Query, k: int, effort: int | str) -> list[int]:
        q, conditions, must, must_not = self.q, query.conditions, [], []
        if conditions.equal:
            must.append(q.FieldCondition(conditions.equal[0], match=q.MatchValue(conditions.equal[1])))
        if conditions.unequal:
            must_not.append(
                q.FieldCondition(conditions.unequal[0], match=q.MatchValue(conditions.unequal[1]))
            )
        if conditions.price:
            must.append(
                q.FieldCondition("price", range=q.RangeFloat(gte=conditions.price[0], lt=conditions.price[1]))
            )
        if conditions.tags:
            must.append(q.FieldCondition("tags", match=q.MatchAny(conditions.tags)))
        request = q.SearchRequest(
            q.Query.Nearest(query.vector.tolist()),
            k,
            filter=q.Filter(must=must or None, must_not=must_not or None) if must or must_not else None,
            params=q.SearchParams(exact=True) if effort == "exact" else q.SearchParams(hnsw_ef=effort),
            with_payload=True,
        )
        return [point.id for point in self.shard.search(request) if point.payload]

    def close(self) -> None:
        self.shard.close()


class Zvec(Peer):
    def build(self, batches: Batches, dimension: int) -> None:
        import zvec as z

        indexed, ranged = z.InvertIndexParam(), z.InvertIndexParam(enable_range_optimization=True)
        fields = [
            z.FieldSchema("text", z.DataType.STRING),
            *(z.FieldSchema(field, z.DataType.STRING, index_param=indexed) for field in LABELS),
            z.FieldSchema("tags", z.DataType.ARRAY_STRING, index_param=indexed),
            z.FieldSchema("price", z.DataType.INT64, index_param=ranged),
        ]
        quantize = z.QuantizeType.INT8 if self.int8 else z.QuantizeType.UNDEFINED
        graph = z.HnswIndexParam(z.MetricType.IP, m=16, ef_construction=100, quantize_type=quantize)
        vector = z.VectorSchema("vector", z.DataType.VECTOR_FP32, dimension, graph)
        self.collection = z.create_and_open(self.path, z.CollectionSchema("bench", fields, vector))
        for records, vectors in batches:
            pairs = zip(records, vectors.tolist(), strict=True)
            documents = [
                z.Doc(r.id, vectors={"vector": v}, fields={"text": r.text, **r.metadata}) for r, v in pairs
            ]
            for start in range(0, len(documents), 1000):  # its limit for one call
                self.collection.insert(documents[start : start + 1000])
        self.collection.optimize()
        self.collection.flush()

    def open(self) -> None:
        import zvec

        self.z, self.collection = zvec, zvec.open(self.path)

    def search(self, query: Query, k: int, effort: int | str) -> list[int]:
        options = (
            self.z.HnswQueryParam(is_linear=True) if effort == "exact" else self.z.HnswQueryParam(ef=effort)
        )
        nearest = self.z.Query("vector", vector=query.vector, param=options)
        found = self.collection.query(nearest, topk=k, filter=sql(query.conditions, "tags CONTAIN_ANY ({})"))
        return [int(document.id) for document in found]

    def close(self) -> None:
        del self.collection


class LanceDB(Peer):
    def build(self, batches: Batches, dimension: int) -> None:
        import lancedb
        import pyarrow as pa

        tables = [
            pa.Table.from_pylist([{"id": r.id, "text": r.text, **r.metadata} for r in records]).append_column(
                "vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), dimension)
            )
            for records, vectors in batches
        ]
        self.table = lancedb.connect(self.path).create_table("bench", pa.concat_tables(tables))
        self.table.create_index(
            "vector", config=lancedb.index.HnswSq(distance_type="dot", ef_construction=100)
        )
        for field in LABELS:
            self.table.create_index(field, config=lancedb.index.Bitmap())
        self.table.create_index("tags", config=lancedb.index.LabelList())
        self.table.create_index("price", config=lancedb.index.BTree())
        self.table.create_index("text", config=lancedb.index.FTS())

    def open(self) -> None:
        import lancedb

        self.table = lancedb.connect(self.path).open_table("bench")

    def search(self, query: Query, k: int, effort: int | str) -> list[int]:
        request = self.table.search(query.vector)
        return self.run(request.bypass_vector_index() if effort == "exact" else request.ef(effort), query, k)

    def hybrid(self, query: Query, k: int, effort: int | str) -> list[int]:
        request = self.table.search(query_type="hybrid").vector(query.vector).text(query.text)
        return self.run(request.bypass_vector_index() if effort == "exact" else request.ef(effort), query, k)

    def run(self, request: Any, query: Query, k: int) -> list[int]:
        request = request.distance_type("dot").limit(k).select(["id", "text", *LABELS, "price", "tags"])
        if where := sql(query.conditions, "array_has_any(tags, [{}])"):
            request = request.where(where, prefilter=True)
        return [int(row["id"]) for row in request.to_list()]

    def close(self) -> None:
        del self.table


class Chroma(Peer):
    efforts = ((None,),)  # its beam width belongs to the collection

    def build(self, batches: Batches, dimension: int) -> None:
        self.open()
        for records, vectors in batches:
            ids, texts = [r.id for r in records], [r.text for r in records]
            self.collection.add(ids, vectors, [r.metadata for r in records], texts)

    def open(self) -> None:
        import chromadb

        self.client = chromadb.PersistentClient(self.path, chromadb.Settings(anonymized_telemetry=False))
        self.collection = self.client.get_or_create_collection(
            "bench", configuration={"hnsw": {"space": "ip"}}, embedding_function=None
        )

    def search(self, query: Query, k: int, effort: None) -> list[int]:
        conditions, parts = query.conditions, []
        if conditions.equal:
            parts.append(dict([conditions.equal]))
        if conditions.unequal:
            parts.append({conditions.unequal[0]: {"$ne": conditions.unequal[1]}})
        if conditions.price:
            parts += [{"price": {"$gte": conditions.price[0]}}, {"price": {"$lt": conditions.price[1]}}]
        if conditions.tags:
            parts.append({"$or": [{"tags": {"$contains": tag}} for tag in conditions.tags]})
        where = {"$and": parts} if len(parts) > 1 else next(iter(parts), None)
        return list(map(int, self.collection.query([query.vector], n_results=k, where=where)["ids"][0]))

    def close(self) -> None:
        self.client.close()
