"""Qdrant's own engine, from qdrant-edge-py, behind the part of its REST API that the store uses.

It has the server's API key and its limit on a request's size. With `strict`, it refuses a filter on a field
that has no index, as Qdrant Cloud does. Without, it makes no index at all.
"""

import json
import re
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import qdrant_edge as q

DONE = {"operation_id": 0, "status": "completed"}
MAX_REQUEST = 32 << 20


class Refusal(Exception):
    pass


class Collection:
    def __init__(self, folder, options, strict):
        self.options, self.strict, self.indexed = options, strict, set()
        dense = {
            name: q.EdgeVectorParams(each["size"], getattr(q.Distance, each["distance"]))
            for name, each in options["vectors"].items()
        }
        sparse = {
            name: q.EdgeSparseVectorParams(modifier=q.Modifier.Idf)
            for name in options.get("sparse_vectors", {})
        }
        # Edge, unlike the server, wants some vector.
        self.shard = q.EdgeShard.create(
            tempfile.mkdtemp(dir=folder),
            q.EdgeConfig(
                vectors=dense or {"unused": q.EdgeVectorParams(1, q.Distance.Dot)}, sparse_vectors=sparse
            ),
        )

    def condition(self, given):
        if not given:
            return None
        if "has_id" in given:
            return q.HasIdCondition(set(given["has_id"]))
        if "key" not in given:
            return q.Filter(
                **{
                    name: list(map(self.condition, parts))
                    for name, parts in given.items()
                    if parts is not None
                }
            )
        if self.strict and given["key"] not in self.indexed:
            raise Refusal(400, f"Index required but not found for {given['key']}")
        if "range" in given:
            return q.FieldCondition(given["key"], range=q.RangeFloat(**given["range"]))
        return q.FieldCondition(given["key"], match=q.MatchAny(given["match"]["any"]))

    def info(self, _):
        graph = {"m": 16, "ef_construct": 100, "full_scan_threshold": 10000}
        optimizer = {
            "deleted_threshold": 0.2,
            "vacuum_min_vector_number": 1,
            "default_segment_number": 0,
            "flush_interval_sec": 5,
        }
        return {
            "status": "green",
            "optimizer_status": "ok",
            "segments_count": 1,
            "config": {"params": {}, "hnsw_config": graph, "optimizer_config": optimizer},
            "payload_schema": {field: {"data_type": "integer", "points": 0} for field in self.indexed},
        }

    def index(self, body):
        if self.strict:
            schema = q.IntegerIndexParams(
                lookup=body["field_schema"]["lookup"], range=body["field_schema"]["range"]
            )
            self.shard.update(q.UpdateOperation.create_field_index(body["field_name"], schema))
            self.indexed.add(body["field_name"])
        return DONE

    def upsert(self, body):
        if batch := body.get("batch"):
            vectors = [
                {name: vector_of(column[row]) for name, column in batch["vectors"].items()}
                for row in range(len(batch["ids"]))
            ]
            points = list(map(q.Point, batch["ids"], vectors, batch["payloads"]))
        else:
            points = [q.Point(point["id"], point["vector"], point["payload"]) for point in body["points"]]
        mode = q.UpdateMode.InsertOnly if body.get("update_mode") == "insert_only" else None
        self.shard.update(q.UpdateOperation.upsert_points(points, update_mode=mode))
        return DONE

    def retrieve(self, body):
        return list(
            map(point_of, self.shard.retrieve(body["ids"], body["with_payload"], body["with_vector"]))
        )

    def scroll(self, body):
        request = q.ScrollRequest(
            body.get("offset"),
            body["limit"],
            self.condition(body.get("filter")),
            body["with_payload"],
            body["with_vector"],
        )
        points, following = self.shard.scroll(request)
        return {"points": list(map(point_of, points)), "next_page_offset": following and str(following)}

    def count(self, body):
        return {"count": self.shard.count(q.CountRequest(body["exact"], self.condition(body.get("filter"))))}

    def delete(self, body):
        if "points" in body:
            self.shard.update(q.UpdateOperation.delete_points(body["points"]))
        else:
            self.shard.update(
                q.UpdateOperation.delete_points_by_filter(self.condition(body["filter"]) or q.Filter())
            )
        return DONE

    def query(self, body):
        given = body.get("params") or {}
        params = q.SearchParams(
            hnsw_ef=given.get("hnsw_ef"),
            exact=bool(given.get("exact")),
            acorn=given.get("acorn") and q.AcornSearchParams(**given["acorn"]),
            idf=given.get("idf") and q.IdfParams(self.condition(given["idf"]["corpus"])),
        )
        nearest = q.Query.Nearest(vector_of(body["query"]["nearest"]), using=body["using"])
        request = q.SearchRequest(
            nearest,
            body["limit"],
            filter=self.condition(body.get("filter")),
            params=params,
            with_payload=body["with_payload"],
        )
        return {
            "points": [
                point_of(point) | {"score": point.score, "version": 0} for point in self.shard.search(request)
            ]
        }


def vector_of(given):
    if isinstance(given, list):
        return given
    if len(set(given["indices"])) < len(given["indices"]):
        raise Refusal(422, "indices must be unique")
    return q.SparseVector(given["indices"], given["values"])


def point_of(point):
    return {"id": str(point.id), "payload": point.payload, "vector": point.vector}


ROUTES = {
    ("GET", ""): Collection.info,
    ("PUT", "/index"): Collection.index,
    ("PUT", "/points"): Collection.upsert,
    ("POST", "/points"): Collection.retrieve,
    **{
        ("POST", f"/points/{name}"): getattr(Collection, name)
        for name in ("scroll", "count", "delete", "query")
    },
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            with self.server.lock:
                status, answer = 200, {"result": self.server.answer(self, data), "status": "ok", "time": 0}
        except Refusal as refusal:
            status, answer = refusal.args[0], {"status": {"error": refusal.args[1]}, "time": 0}
        encoded = json.dumps(answer).encode()
        self.send_response(status)
        if status == 429:
            self.send_header("retry-after", "1")
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


class EdgeServer(ThreadingHTTPServer):
    def __init__(self, folder, *, strict=True, api_key=None, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.strict, self.api_key = folder, strict, api_key
        self.collections, self.requests, self.lock = {}, [], threading.Lock()
        self.failures = []
        """Statuses with which to answer the next requests."""
        self.url = f"qdrant://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for collection in self.collections.values():
            collection.shard.close()

    def answer(self, request, data):
        name, route = re.fullmatch(r"/collections/([^/?]+)([^?]*).*", request.path).groups()
        self.requests.append(f"{request.command} {route}")
        if request.headers.get("api-key") != self.api_key:
            raise Refusal(401, "Invalid API key or JWT")
        if self.failures and (status := self.failures.pop(0)):
            raise Refusal(status, "not now")
        if len(data) > MAX_REQUEST:
            raise Refusal(400, "JSON payload is larger than allowed")
        body = json.loads(data or "{}")
        if route == "/exists":
            return {"exists": name in self.collections}
        if (request.command, route) == ("PUT", ""):
            if name in self.collections:
                raise Refusal(409, f"Collection `{name}` already exists!")
            self.collections[name] = Collection(self.folder, body, self.strict)
            return True
        if request.command == "DELETE":
            if dropped := self.collections.pop(name, None):
                dropped.shard.close()
            return bool(dropped)
        if name not in self.collections:
            raise Refusal(404, f"Collection `{name}` doesn't exist!")
        return ROUTES[request.command, route](self.collections[name], body)
