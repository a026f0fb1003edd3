"""Play, advice and tool calls against a real OpenAI-compatible server: `transformers serve` with the default model."""

import pytest

from agents.models.hub import fetch
from agents.models.spec import DEFAULT_MODEL, DEFAULT_REVISION
from tests.conftest import ROOT
from tests.helpers import free_port, server

pytestmark = [pytest.mark.outside, pytest.mark.model]


@pytest.fixture(scope="module")
def served():
    port, model = free_port(), str(fetch(DEFAULT_MODEL, DEFAULT_REVISION))
    with server(port, "transformers", "serve", model, "--host", "127.0.0.1", "--port", port, "--device", "cpu"):
        yield f"http://127.0.0.1:{port}/v1", model


def test_it_plays_a_game_and_counts_the_tokens(cli, served):
    url, model = served
    found = cli("eval", "--endpoint", url, "--model", model, "--limit=2", "--max-steps=2", "--max-tokens=12", "--json")
    assert found["steps"] == 2 and found["tokens_read"] > 400 and 4 <= found["tokens_written"] <= 48


def test_it_advises(cli, served):
    url, model = served
    adviser = ["--advice=endpoint", "--adviser-url", url, "--adviser-model", model, "--adviser-max-tokens=60"]
    played = cli("play", "--policy=expert", *adviser, "--advice-limit=1", "--json")
    assert played["success"] and len(played["advice"]) == 1


@pytest.mark.parametrize("world", ["warehouse.py:Warehouse", "library_desk.py:LibraryDesk", "agent.py:solve"])
def test_it_is_given_tools_and_the_results_of_calls(cli, served, world):
    url, model = served
    options = ["--endpoint", url, "--model", model, "--max-steps=2", "--max-tokens=24"]
    played = cli("play", "--world", f"{ROOT}/examples/{world}", *options, "--json")
    assert played["ending"] and not played["failure"] and played["steps"][0]["action"]
