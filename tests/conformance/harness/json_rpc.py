"""JSON-RPC over a child's standard streams, one object per line."""

import json
from itertools import count


class JsonRpc:
    def __init__(self, process):
        self.process = process
        self.ids = count(1)

    def call(self, method, **params):
        request_id = next(self.ids)
        self.process.send(json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}) + "\n")
        answer = self.wait_for(lambda message: message.get("id") == request_id and "method" not in message, method)
        assert "error" not in answer, f"{method} failed: {answer['error']}"
        return answer["result"]

    def wait_for(self, matches, what):
        return self.process.wait_for(lambda: next(filter(matches, self.process.json_lines()), None), what)
