"""A loopback server that speaks OpenAI's and Anthropic's HTTP APIs, as their references describe them."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ragkit.testing import WordEmbedder


class ModelServer(ThreadingHTTPServer):
    """`failures` are the statuses with which it answers the next requests."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers, self.failures = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        if self.server.failures:
            self.fail(self.server.failures.pop(0), "the server says no")
        else:
            getattr(self, self.path.rpartition("/")[2])(request)

    def fail(self, status, message):
        self.answer({"type": "error", "error": {"type": "api_error", "message": message}}, status)

    def answer(self, body, status=200):
        data = json.dumps(body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": len(data)})
        self.wfile.write(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "retry-after-ms": 1, "x-request-id": "req_1"}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def embeddings(self, request):
        if not all(request["input"]) or len(request["input"]) > 2048:
            return self.fail(400, "invalid input")
        vectors = WordEmbedder().embed(request["input"])[:, : request.get("dimensions")]
        packed = request.get("encoding_format") == "base64"
        rows = [base64.b64encode(row.tobytes()).decode() if packed else row.tolist() for row in vectors]
        data = [{"object": "embedding", "index": at, "embedding": row} for at, row in enumerate(rows)]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return self.answer({"object": "list", "data": data[::-1], "model": request["model"], "usage": usage})
