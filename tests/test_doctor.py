import json
import subprocess
import sys


def test_doctor_tells_what_is_missing_and_changes_nothing(tmp_path, monkeypatch):
    def command(*arguments):
        """In a process of its own, since the Hub's client reads its variables once."""
        words = [sys.executable, "-m", "playground", *arguments, "--home", tmp_path / "home"]
        return subprocess.run(words, capture_output=True, text=True)

    for variable in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / "empty"))
    found = {each["name"]: each for each in json.loads(command("doctor", "--json").stdout)}
    assert (found["4-bit"]["found"], found["4-bit"]["remedy"]) == ("NF4 works", "")
    assert "is not cached" in found["model"]["found"] and "online" in found["model"]["remedy"]
    assert "not cached" in found["checks"]["found"] and "squad2" in found["checks"]["found"]
    assert found["webshop"]["remedy"].endswith("data add webshop FOLDER")
    assert not (tmp_path / "home").exists()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    refusal = command("play").stderr
    assert "SmolLM2-135M-Instruct" in refusal and "name a folder" in refusal
