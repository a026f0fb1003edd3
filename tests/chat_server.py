"""An OpenAI-compatible server that answers, refuses or hangs on cue."""

import contextlib
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(text, finish="stop", tokens=None):
    logprobs = tokens and {"content": [{"token": token, "logprob": math.log(p)} for token, p in tokens]}
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish, "logprobs": logprobs}]}


def calls(*made, text=None, finish="tool_calls"):
    """Each is a tool's name and its arguments as JSON text."""
    functions = [{"name": name, "arguments": arguments} for name, arguments in made]
    listed = [{"id": f"call_{at}", "type": "function", "function": each} for at, each in enumerate(functions)]
    return 200, {"choices": [{"message": {"content": text, "tool_calls": listed}, "finish_reason": finish}]}


def refuses(status, message="no"):
    return status, {"error": {"message": message}}


@contextlib.contextmanager
def chat_server():
    """Gives its `replies` in turn, and keeps the `requests`. A reply of None never comes.

    If `refuse` gives a reply for a request, that is sent in place of the next.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(body | {"key": self.headers["Authorization"], "headers": str(self.headers)})
            if (reply := mock.refuse(body) or mock.replies.pop(0)) is None:
                return closed.wait()
            sent = json.dumps(reply[1]).encode()
            self.send_response(reply[0])
            self.send_header("Content-Length", str(len(sent)))
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            return self.wfile.write(sent)

        def log_message(self, *_):
            pass

    closed = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url, mock.replies, mock.requests = f"http://127.0.0.1:{mock.server_port}/v1", [], []
        mock.refuse = lambda body: None
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield mock
        finally:
            closed.set()
            mock.shutdown()
