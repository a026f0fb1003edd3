"""Commands that use the models of a running app."""

import pytest

from playground.workspace import Workspace
from tests.browsing import App


@pytest.mark.model
def test_commands_load_no_model_while_the_app_runs(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("AGILE_LOGIN", "me:a long password")
    app = App(tmp_path / "home")
    monkeypatch.setattr("playground.workspace.models.Models.load_aids", lambda *_: pytest.fail("It loaded a model."))
    try:
        request = cli("ask", "Where can I park?", "--json")["request"]
        assert "Remembered: Behind the café." in cli("inbox", "answer", request, "Behind the café.").stdout
        again = cli("ask", "Where can I park?", "--json")
        assert (again["answer"], again["sources"][0]["kind"]) == ("Behind the café.", "advice")
        assert "Type a question first" in cli("ask", " ", code=2).stderr
        assert len(cli("ask", "Where can I park? Do you sell gift cards?", "--json")["parts"]) == 2
        monkeypatch.setenv("AGILE_LOGIN", "me:another password")
        assert Workspace(tmp_path / "home").app.post("reply", {"id": request}) is None
    finally:
        app.kill()
    assert Workspace(tmp_path / "home").app.address() is None


def test_the_address_of_an_earlier_app_is_never_used(tmp_path, monkeypatch):
    Workspace(tmp_path).app.note_address("http://127.0.0.1:7860")
    assert Workspace(tmp_path).app.address() is None
    (starting := Workspace(tmp_path)).app.claim()
    assert Workspace(tmp_path).app.address() is None
    starting.app.note_address("http://127.0.0.1:7861")
    assert Workspace(tmp_path).app.address() == "http://127.0.0.1:7861"
    monkeypatch.setattr("socket.gethostname", lambda: "another computer that mounts the folder")
    assert Workspace(tmp_path).app.address() is None
