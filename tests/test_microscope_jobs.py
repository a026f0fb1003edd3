"""The microscope's experiments on stored episodes, without a browser."""

import math
from concurrent.futures import Future

import pytest

from agents.credit.efca import Efca, Patterns
from agents.episode import Recalled
from agents.microscope import load_player, play, write_transcripts
from playground.workspace import Workspace
from playground.workspace.episodes import Origin
from playground.workspace.groups import Groups, group_key
from playground.workspace.library import Filter
from playground.workspace.microscope_jobs import MicroscopeJobs, credit_key, fork_key, last_check
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from tests.helpers import TASK, WordEmbedder, app_setup, open_world, until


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
    kept = Recalled(
        7, "Q: Where is the mug?\nA: On the shelf.", 0.9, question="Where is the mug?", answer="On the shelf."
    )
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


def checked(jobs):
    """An episode of the expert, checked against rollouts of the expert, which are all the same as it."""
    episode = play(open_world(), load_player("expert"))
    stored = jobs.workspace.episodes.get(jobs.workspace.episodes.add(app_setup(policy="expert", task=TASK), episode))
    for steps in (None, [0]):
        jobs.check(stored, "expert", 2, len(episode.steps), steps)
        wait_for_job(jobs.workspace, credit_key(stored))
    return stored


def column(check, method):
    return [step.methods[method] for step in check.steps]


def test_a_credit_check_follows_the_sliders_and_the_saved_patterns(workspace, jobs):
    stored = checked(jobs)
    count = len(stored.episode.steps)
    workspace.patterns.save("household", Patterns(("You pick up",)))
    gains = [0.8 if step.action.startswith("take") else 0 for step in stored.episode.steps]
    found = last_check(workspace, stored, Efca(strength=0.8, beta=0))
    assert column(found, "efca_weight") == pytest.approx(gains)
    assert column(found, "loo_efca") == pytest.approx([gain - 0.8 / count for gain in gains])
    returns = [0.5**left for left in reversed(range(count))]
    found = last_check(workspace, stored, Efca(gamma=0.5))
    assert column(found, "loo") == pytest.approx([each - sum(returns) / count for each in returns])


def test_a_check_stored_without_its_peers_shows_no_advantage_under_other_weights(workspace, jobs):
    stored = checked(jobs)
    whole = last_check(workspace, stored, Efca())
    workspace.episodes.database.write("DELETE FROM findings WHERE key GLOB 'peers/*'")
    assert last_check(workspace, stored, Efca()) == whole
    found = last_check(workspace, stored, Efca(strength=0.8))
    assert column(found, "efca_weight")[-1] == pytest.approx(0.8)
    assert all(map(math.isnan, column(found, "loo_efca")))
    assert column(found, "loo") == column(whole, "loo")


@pytest.mark.parametrize(
    ("kind", "efca", "keeps"),
    [
        ("rollout", Efca(strength=0), True),
        ("group", Efca(strength=1.5), True),
        ("group", Efca(strength=0), False),
        ("comparison", Efca(), False),
    ],
)
def test_only_what_was_scored_keeps_its_constants_and_so_do_its_forks(workspace, jobs, kind, efca, keeps):
    episode = play(open_world(), load_player("expert"))
    (id,) = workspace.episodes.add_all([(app_setup(policy="expert", task=TASK), episode, Origin(kind, "", efca=efca))])
    branch = forked(jobs, id, "look")
    for stored in (workspace.episodes.get(id), branch, forked(jobs, branch.id, "inventory")):
        assert workspace.library.scored_with(stored.origin) == (efca if keeps else None)
