import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def benchmark_files():
    folder = Path(os.environ.get("AGILE_TEST_DATA", ROOT.parent / "shared" / "data")) / "alfworld"
    if not folder.is_dir():
        pytest.skip(f"No ALFWorld files in {folder}. AGILE_TEST_DATA names their parent folder.")
    return folder


@pytest.fixture(scope="session")
def games(benchmark_files, tmp_path_factory):
    """The unpacked official games, by grammar."""
    folders = {}
    for grammar, archive in (("put_in_on", "games.tar.xz"), ("move_to", "games-move-grammar.tar.xz")):
        folders[grammar] = tmp_path_factory.mktemp(grammar)
        with tarfile.open(benchmark_files / archive) as opened:
            opened.extractall(folders[grammar], filter="data")
    return folders


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny Llama with random weights."""
    from tests.tiny import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"), "llama")


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a process of its own. With --json, returns the document."""

    def run(*arguments, code=0):
        command = [sys.executable, "-m", "playground", *map(str, arguments), "--home", str(tmp_path / "home")]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments and code == 0 else done

    return run
