"""Serves the four protocols on one loopback port, plays the script and keeps what it was sent."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from . import anthropic_messages, chat_completions, generate_content, openai_responses
from .request import Purpose
from .rules import Rejected, require
from .script import LAST_WORDS, SUBAGENT_ANSWER, Say, steps_of

PROTOCOLS = {protocol.PATH: protocol for protocol in (anthropic_messages, openai_responses, chat_completions)}


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window = None  # In tokens of four characters.
        self.play([])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def play(self, replies, side_answers=None):
        """Start a new script, and new lists of what was received."""
        self.replies = deque(steps_of(reply) for reply in replies)
        self.side_answers = side_answers or {}
        self.requests = []
        self.side_requests = []
        self.rejections = []

    def answer(self, protocol, body, headers):
        request = protocol.read(body)
        tokens = (len(request.system) + len(json.dumps(body.get("tools"))) + len(request.text)) // 4
        require(tokens <= (self.window or tokens), "prompt is too long", tokens)
        purpose = protocol.purpose(request, headers)
        if purpose is Purpose.CONVERSATION:
            self.requests.append(request)
            steps = self.replies.popleft() if self.replies else [Say(LAST_WORDS)]
        else:
            self.side_requests.append((purpose, request))
            answers = {Purpose.SUBAGENT: SUBAGENT_ANSWER, **protocol.SIDE_ANSWERS, **self.side_answers}
            steps = [Say(answers[purpose])]
        return protocol.stream(steps, request.model)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        addressed = found.groupdict() if (found := generate_content.PATH.fullmatch(path)) else {}
        protocol = generate_content if addressed else PROTOCOLS.get(path)
        if protocol is None:
            self.send_error(404)
            return
        try:
            events = self.server.answer(protocol, json.loads(body) | addressed, self.headers)
        except Rejected as rejection:
            self.reject(rejection)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            self.reject(Rejected("malformed request", error))
        else:
            if addressed.get("method") == "generateContent":
                self.respond(200, "application/json", json.dumps(next(events)))
            else:
                self.respond(200, "text/event-stream", "".join(map(server_sent_event, events)))

    def do_GET(self):
        self.send_error(404)

    def reject(self, rejection):
        self.server.rejections.append(rejection)
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": str(rejection)}}
        self.respond(400, "application/json", json.dumps(error))

    def respond(self, status, content_type, text):
        payload = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(payload)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, format, *args):
        pass


def server_sent_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
