"""A loopback server that speaks OpenAI's and Anthropic's HTTP APIs, as their references describe them."""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from ragkit.testing import WordEmbedder

NAME = re.compile(r"[a-zA-Z0-9_-]+")


class ModelServer(ThreadingHTTPServer):
    """`failures` are the statuses with which it answers the next requests.

    Each of `replies` is a list of texts and (id, tool, arguments) calls. The word "endless" streams until
    the client hangs up, and "cut" ends the stream there.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers, self.failures = [], [], []
        self.replies, self.hung_up = [], threading.Event()

    def reply(self, request):
        return self.replies.pop(0)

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

    def completions(self, request):
        sent = [call for message in request["messages"] for call in message.get("tool_calls", ())]
        if any(len(call["id"]) > 40 or not NAME.fullmatch(call["function"]["name"]) for call in sent):
            return self.fail(400, "a call's id is too long, or its name does not match the pattern")
        if lacks_items([request.get("tools"), request.get("response_format")]):
            return self.fail(400, "array schema missing items")
        waiting = set()
        for message in request["messages"]:
            if (message["role"] == "tool") != bool(waiting) or not (
                message.get("content") or message.get("tool_calls") or waiting
            ):
                return self.fail(400, "tool calls must be followed by their results")
            waiting = waiting - {message.get("tool_call_id")} | {
                call["id"] for call in message.get("tool_calls", ())
            }
        text, calls = self.next_reply(request)
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in calls
        ]
        reason, usage = (
            "tool_calls" if calls else "stop",
            {"prompt_tokens": 11, "completion_tokens": 5, "total_tokens": 16},
        )
        head = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}
        if not request.get("stream"):
            message = {
                "role": "assistant",
                "content": text or None,
                **({"tool_calls": calls} if calls else {}),
            }
            choices = [{"index": 0, "message": message, "finish_reason": reason}]
            return self.answer({**head, "object": "chat.completion", "choices": choices, "usage": usage})

        def chunk(delta, reason=None):
            return {
                **head,
                "object": "chat.completion.chunk",
                "choices": [{"index": 0, "delta": delta, "finish_reason": reason}],
            }

        def events():
            yield chunk({"role": "assistant", "content": ""})
            yield from (chunk({"content": word}) for word in words(text))
            for at, call in enumerate(calls):
                yield chunk(
                    {"tool_calls": [{**call, "index": at, "function": {**call["function"], "arguments": ""}}]}
                )
                for piece in halves(call["function"]["arguments"]):
                    yield chunk({"tool_calls": [{"index": at, "function": {"arguments": piece}}]})
            yield chunk({}, reason)
            if request.get("stream_options", {}).get("include_usage"):
                yield {**chunk({}), "choices": [], "usage": usage}
            yield "[DONE]"

        return self.stream(events())

    def messages(self, request):
        turns = request["messages"]
        ids = [block["id"] for turn in turns for block in turn["content"] if block["type"] == "tool_use"]
        if len(set(ids)) < len(ids) or not all(map(NAME.fullmatch, ids)):
            return self.fail(400, "the ids of calls must be unique, and match the pattern")
        for before, after in pairwise([{"role": "assistant", "content": []}, *turns]):
            asked = [block["id"] for block in before["content"] if block["type"] == "tool_use"]
            answered = {block.get("tool_use_id") for block in after["content"][: len(asked)]}
            if (
                before["role"] == after["role"]
                or answered != set(asked)
                or any(b.get("text") == "" for b in after["content"])
            ):
                return self.fail(400, "roles must alternate, and results must come first")
        if turns[-1]["role"] != "user" or "max_tokens" not in request:
            return self.fail(400, "the last message must be the user's, and max_tokens is required")
        text, calls = self.next_reply(request)
        thinking = [{"type": "thinking", "thinking": "hmm", "signature": "signed"}] * ("thinking" in request)
        reason, usage = "tool_use" if calls else "end_turn", {"input_tokens": 4, "cache_read_input_tokens": 7}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
        if not request.get("stream"):
            uses = [
                {"type": "tool_use", "id": id, "name": name, "input": json.loads(given)}
                for id, name, given in calls
            ]
            content = thinking + [{"type": "text", "text": text}] * bool(text) + uses
            return self.answer(
                {**head, "content": content, "stop_reason": reason, "usage": usage | {"output_tokens": 5}}
            )
        signed = [
            {"type": "thinking_delta", "thinking": "hmm"},
            {"type": "signature_delta", "signature": "signed"},
        ]
        blocks = [({"type": "thinking", "thinking": ""}, signed)] * len(thinking)
        blocks += [
            ({"type": "text", "text": ""}, ({"type": "text_delta", "text": word} for word in words(text)))
        ] * bool(text)
        for id, name, given in calls:
            pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(given)]
            blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, pieces))

        def events():
            yield {
                "type": "message_start",
                "message": {**head, "content": [], "usage": usage | {"output_tokens": 1}},
            }
            yield {"type": "ping"}
            for at, (block, deltas) in enumerate(blocks):
                yield {"type": "content_block_start", "index": at, "content_block": block}
                yield from ({"type": "content_block_delta", "index": at, "delta": delta} for delta in deltas)
                yield {"type": "content_block_stop", "index": at}
            yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}
            yield {"type": "message_stop"}

        return self.stream(events())

    def next_reply(self, request):
        parts = self.server.reply(request)
        calls = [part for part in parts if not isinstance(part, str)]
        as_json = [
            (id, name, given if isinstance(given, str) else json.dumps(given)) for id, name, given in calls
        ]
        return "".join(part for part in parts if isinstance(part, str)), as_json

    def stream(self, events):
        self.begin(200, {"Content-Type": "text/event-stream", "Connection": "close"})
        try:
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(
                    f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
                )
        except ConnectionError:
            self.server.hung_up.set()
        except EOFError:
            pass


def lacks_items(schema):
    if isinstance(schema, dict):
        return (schema.get("type") == "array" and "items" not in schema) or lacks_items([*schema.values()])
    return isinstance(schema, list) and any(map(lacks_items, schema))


def words(text):
    for word in re.findall(r"\s*\S+", text):
        if word.strip() == "cut":
            raise EOFError
        while word.strip() == "endless":
            time.sleep(0.01)
            yield " and on"
        yield word


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]
