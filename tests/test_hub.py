"""Fetching models, from a stand-in for the Hub."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40
MODULES = [{"path": "", "type": "x.Transformer"}, {"path": "2_Dense", "type": "x.Dense"}]
NAMES = ("config.json", "tokenizer.json", "model.safetensors", "2_Dense/config.json", "2_Dense/model.safetensors")
FILES = {name: name.encode() for name in (*NAMES, "2_Dense/pytorch_model.bin")}
FILES["modules.json"] = json.dumps(MODULES).encode()


class Hub(BaseHTTPRequestHandler):
    """It lists the files of any repository, and serves them unless its name says that it is gated."""

    def do_GET(self):
        status, headers = 200, {"X-Repo-Commit": COMMIT}
        if "/tree/" in self.path:
            listed = [
                {"type": "file", "path": name, "size": len(data), "oid": tag(data)} for name, data in FILES.items()
            ]
            body = json.dumps(listed).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps({"id": "x", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]}).encode()
        elif "gated" in self.path:
            status, headers, body = 401, {"X-Error-Code": "GatedRepo"}, b""
        else:
            body = FILES[self.path.partition(f"{COMMIT}/")[2].replace("%2F", "/")]
            headers["ETag"] = f'"{tag(body)}"'
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def tag(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def fetch(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        script = "import sys; from agents.models.hub import fetch; fetch(sys.argv[1], None)"
        yield lambda name: subprocess.run(
            [sys.executable, "-c", script, name], env=environment, capture_output=True, text=True
        )
        hub.shutdown()


def test_a_gated_model_is_said_to_be_gated(fetch):
    message = fetch("org/gated").stderr.splitlines()[-1]
    assert "it is gated. Accept its terms" in message and "network" not in message


def test_an_embedders_dense_module_is_fetched_also_into_a_cache_that_lacks_it(fetch, tmp_path):
    for _ in range(2):
        assert fetch("org/embedder").returncode == 0
        (weights,) = tmp_path.rglob("2_Dense/model.safetensors")
        weights.unlink()
    assert not list(tmp_path.rglob("*.bin"))
