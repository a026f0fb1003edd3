"""The microscope's experiments on stored episodes, without a browser."""

from concurrent.futures import Future

import pytest

from agents.credit.efca import Efca
from agents.episode import Recalled
from agents.microscope import load_player, play, write_transcripts
from playground.workspace import Workspace
from playground.workspace.groups import Groups, group_key
from playground.workspace.library import Filter
from playground.workspace.microscope_jobs import MicroscopeJobs, fork_key
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from tests.helpers import WordEmbedder, TASK, app_setup, open_world, until


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "home", WordEmbedder())


@pytest.fixture
def sessions(workspace):
    return Sessions(workspace, Models(training=lambda: False))


@pytest.fixture
def jobs(sessions):
    return MicroscopeJobs(sessions.workspace, sessions.models)


def wait_for_job(workspace, key):
    until(lambda: not workspace.experiments.job(key).running)
    assert workspace.experiments.job(key).problem == ""


def forked(jobs, id, action="", memory=()):
    """Fork an episode at its first step, and stop there."""
    stored = jobs.workspace.episodes.get(id)
    jobs.fork(stored, 0, "", action, "", memory, go_on=False)
    wait_for_job(jobs.workspace, fork_key(stored))
    return jobs.workspace.library.branches(id)[0]


def test_a_forks_request_waits_in_the_inbox_and_an_imported_one_does_not(workspace, sessions, jobs, tmp_path):
    original = sessions.start(app_setup(policy="expert", bank="mine", advice_limit=1), "tab")
    original.act("look")
    branch = sessions.get(forked(jobs, original.id, "inventory").id)
    branch.advance()
    write_transcripts([branch.executor.episode], file := tmp_path / "waiting.jsonl")
    workspace.library.import_file(file)
    (request,) = workspace.episodes.requests()
    assert (request.episode, request.question) == (branch.id, branch.executor.unanswered.question)

    sessions.delete_bank("mine")  # The fork's answer would not go into it.
    branch.answer("Try the fridge.", request.step)
    assert workspace.episodes.requests() == []
    assert [id for id, _ in workspace.episodes.unfinished_games(5)] == [branch.id]


def test_a_fork_with_other_memory_keeps_the_lines_of_an_entry_that_was_not_edited(workspace, jobs):
    episode = play(open_world(), load_player("expert"))
    kept = Recalled(7, "Q: Where is the mug?\nA: On the shelf.", 0.9, question="Where is the mug?", answer="On the shelf.")
    episode.recalled = (kept, Recalled(8, "Look in the sink.", 0.8))
    id = workspace.episodes.add(app_setup(policy="expert", task=TASK), episode, "tab")
    branch = forked(jobs, id, memory=["Q: Where is the mug? A: On the shelf.", "Look in the bin."])
    assert branch.episode.recalled == (kept, Recalled(0, "Look in the bin.", 1.0))


def test_a_group_and_a_fork_are_cancelled_while_their_model_loads(workspace, jobs, monkeypatch):
    setup = app_setup(policy="expert", task=TASK)
    stored = workspace.episodes.get(workspace.episodes.add(setup, play(open_world(), load_player("expert")), "tab"))
    monkeypatch.setattr(jobs.models, "player", lambda name: Future())
    name = Groups(workspace, jobs.models).start(setup, 2, None, Efca())
    jobs.fork(stored, 0, "", "look", "", [], go_on=True)
    for key in (group_key(name), fork_key(stored)):
        workspace.experiments.cancel(key)
        wait_for_job(workspace, key)
        assert workspace.experiments.job(key).cancelled
    assert workspace.library.count(Filter()) == 1
