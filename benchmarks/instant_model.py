"""A model on loopback that answers at once, in OpenAI's protocol. Given tools, it first calls `add`."""

import json
import time
from http.server import BaseHTTPRequestHandler


class InstantModel(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
        call = {"id": f"call_{time.time_ns()}", "type": "function", "function": function}
        calls = "tools" in request and request["messages"][-1]["role"] != "tool"
        said = {
            "role": "assistant",
            **({"content": None, "tool_calls": [call]} if calls else {"content": "It is 3."}),
        }
        streams = request.get("stream")
        choice = {"index": 0, "delta" if streams else "message": said, "finish_reason": "stop"}
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "instant"}
        text = json.dumps({**head, "choices": [choice], "usage": usage})
        body = (f"data: {text}\n\ndata: [DONE]\n\n" if streams else text).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
