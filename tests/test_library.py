import json
import threading
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.agile.players import SCRIPTED
from agents.credit.efca import Efca, Patterns, overlay, read_patterns
from agents.database import Database
from agents.microscope import AgentSettings, UserError, play, read_transcripts, write_transcripts
from agents.microscope.transcripts import PATTERNS
from playground.workspace import Workspace
from playground.workspace.episodes import Origin
from playground.workspace.library import Filter
from playground.workspace.patterns import survey
from playground.workspace.schema import MIGRATIONS
from playground.workspace.setup import Setup
from tests.helpers import WordEmbedder, open_world, until
from tests.stored.make import FOLDER, unpack

ROOM = "You are in the middle of a room.\nYour task is to: put a mug in shelf."
STEPS = [
    ("go to desk 1", "You see a café mug 1."),
    ("take mug 1", "You pick up the mug 1."),
    ("fly", "Nothing happens."),
]
ROWS = [{"action": action, "observation": observation} for action, observation in STEPS]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


FORMS = {
    "prompts": f"{ROOM}\n> think: Find a mug.\nOK.\n" + "".join(f"> {a}\n{o}\n" for a, o in STEPS),
    "numbered": f"{ROOM}\nThought 1: Find a mug.\n" + "".join(f"Action 1: {a}\nObservation 1: {o}\n" for a, o in STEPS),
    "short": f"{ROOM}\nAct 1: think: Find a mug.\nObs 1: OK.\n"
    + "".join(f"Act 2: {a}\nObs 2: {o}\n" for a, o in STEPS),
    "steps": lines({"observation": ROOM}, ROWS[0] | {"Thought": "Find a mug."}, *ROWS[1:]),
    "episodes": lines({"observation": ROOM, "steps": [ROWS[0] | {"thought": "Find a mug."}, *ROWS[1:]]}),
}


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "home", WordEmbedder())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_transcript_gives_the_same_credit(tmp_path, form, encoding):
    (file := tmp_path / "log").write_text(FORMS[form] * 2, encoding, newline="\r\n")
    first, second = read_transcripts(file)
    assert first.steps == second.steps
    assert (first.task.goal, first.observation, first.ending) == ("put a mug in shelf.", ROOM, "ungraded")
    assert [(step.action, step.observation) for step in first.steps] == STEPS
    assert first.steps[0].thought.text == "Find a mug."
    assert [credit.weight for credit in overlay(first, PATTERNS, Efca()).credits] == [1, 1.5, 0.5]


def test_rewards_and_episode_names_are_read(tmp_path):
    records = [ROWS[0] | {"episode": 1, "reward": 0.5}, ROWS[1] | {"episode": 2, "won": True}, ROWS[2] | {"episode": 3}]
    (file := tmp_path / "steps.jsonl").write_text(lines(*records))
    assert [(each.ending, each.score) for each in read_transcripts(file)] == [
        ("lost", 0.5),
        ("won", 1),
        ("ungraded", 0),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("just words", "no action in it"),
        (lines(ROWS[0], {"action": "look"}), "line 2 has no `observation`"),
        (lines(ROWS[0], {"move": "look"}), "line 2 has no `action`"),
        (lines(ROWS[0] | {"reward": "high"}), "must be a number"),
        (lines({"format": 9, "steps": []}), "Upgrade"),
        (lines({"format": 1, "steps": []}), "not an exported episode"),
    ],
)
def test_a_bad_transcript_is_named_and_nothing_is_imported(workspace, tmp_path, text, cause):
    (file := tmp_path / "bad.txt").write_text(text)
    with pytest.raises(UserError, match=cause):
        workspace.library.import_file(file)
    assert workspace.library.count(Filter()) == 0


_KEYS = st.sampled_from(["action", "observation", "steps", "reward", "won", "episode", "done", "task", "format"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner),
    max_leaves=8,
)
_LINES = st.sampled_from(["> ", "Action:", "Obs 1: ", "Thought: ", "think[", "]", "----", "Question:", "x", "\n", "\n"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.dictionaries(_KEYS, _VALUES), max_size=3).map(lambda rows: lines(*rows)) | st.lists(_LINES).map("".join)
)
def test_any_text_gives_episodes_or_a_named_error(tmp_path_factory, text):
    (file := tmp_path_factory.getbasetemp() / "any").write_text(text)
    try:
        assert all(episode.steps for episode in read_transcripts(file))
    except UserError as error:
        assert str(file) in str(error)


def test_an_export_comes_back_whole_and_is_found(workspace, tmp_path):
    episodes = [
        play(open_world(), SCRIPTED[name], AgentSettings(advice_limit=1, max_steps=6)) for name in ("expert", "random")
    ]
    write_transcripts(episodes, file := tmp_path / "mine.jsonl")
    won, lost = workspace.library.import_file(file)
    played = workspace.episodes.add(Setup(), episodes[0], "tab")
    assert [workspace.episodes.get(id).episode for id in (won, lost)] == episodes
    for wanted, ids in (
        (Filter(), [played, lost, won]),
        (Filter(source="play"), [played]),
        (Filter("KITCHEN mine", outcome="lost"), [lost]),
        (Filter(f"#{won}", outcome="asked"), [won]),
        (Filter("100%"), []),
    ):
        assert [each.id for each in workspace.library.find(wanted)] == ids
    with pytest.raises(UserError, match="no world"):
        workspace.episodes.get(won).setup.open_world()


def test_a_workspace_of_the_first_format_is_migrated(tmp_path):
    unpack(FOLDER / "first.zip", tmp_path / "released")
    row = Database(tmp_path / "released" / "episodes.sqlite", MIGRATIONS[:2]).read("SELECT * FROM episodes")[0][:-1]
    oldest = Database(file := tmp_path / "old" / "episodes.sqlite", MIGRATIONS[:1])
    oldest.write(f"INSERT INTO episodes VALUES ({', '.join('?' * len(row))})", row)
    old, released = (Workspace(home, WordEmbedder()) for home in (file.parent, tmp_path / "released"))
    assert (old.episodes.get(1), old.library.count(Filter(source="play"))) == (released.episodes.get(1), 1)


def test_edited_patterns_are_a_file_that_a_run_can_read(workspace):
    stored = workspace.episodes.get(workspace.episodes.add(Setup(), play(open_world(), SCRIPTED["expert"]), "tab"))
    own, edited = workspace.patterns.of(stored), Patterns(("^You arrive\\b", '"é😀'), ())
    kinds = survey(workspace.library.feedback("household", 9), edited, own)
    assert {(kind.example[:8], kind.credit, kind.was) for kind in kinds} >= {("You arri", 1, 0), ("You pick", 0, 1)}
    workspace.patterns.save("household", edited)
    assert workspace.patterns.of(stored) == read_patterns(workspace.patterns.file("household")) == edited
    workspace.patterns.reset("household")
    assert workspace.patterns.of(stored) == own
    with pytest.raises(UserError, match="took over"):
        survey(["a" * 60 + "!"], Patterns(("(a|aa)+$",)), own)


@dataclass
class Found:
    value: int


def test_a_cancelled_or_failed_experiment_leaves_the_last_finding(workspace):
    experiments, going = workspace.experiments, threading.Event()

    def endless(progress):
        while True:
            progress(0.5)
            going.set()

    def run_experiment(work):
        experiments.start("key", work)
        if work is endless:
            going.wait()
            experiments.start("key", lambda progress: Found(2))  # A double click.
            experiments.cancel("key")
        until(lambda: not experiments.job("key").running)
        return experiments.job("key")

    run_experiment(lambda progress: Found(1))
    assert run_experiment(endless).cancelled
    assert "no episode 7" in run_experiment(lambda progress: workspace.episodes.get(7)).problem
    assert Workspace(workspace.home).experiments.finding("key", Found) == Found(1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Question: a?\nAction 1: Finish[x]\nQuestion: b?\nAction 1: Finish[y]", [("a?", None), ("b?", None)]),
        ("Your task is to: a\n> x\nok\nYour\xa0task is to: b\n> y\nok", [("a", None), ("b", None)]),
        (lines(ROWS[0] | {"goal": "a", "won": True}, ROWS[0] | {"goal": "b"}), [("a", True), ("b", None)]),
        (lines(*(ROWS[0] | {"goal": "a", "done": 1, "reward": r} for r in (1, 0))), [("a", True), ("a", False)]),
        (lines({"goal": "a\ud83d", "reward": 1, "steps": ROWS}), [("a?", True)]),
    ],
)
def test_where_an_episode_ends_and_how(tmp_path, text, expected):
    (file := tmp_path / "log").write_text(text, "utf-8")
    found = [(each.task.goal, {"won": True, "lost": False}.get(each.ending)) for each in read_transcripts(file)]
    assert found == expected


def test_any_script_is_found_and_an_actions_input_is_part_of_it(workspace, tmp_path):
    (file := tmp_path / "log").write_text(
        "Question: 咖啡 café?\nAction: Search\nAction Input: beans\nObs: none", "utf-8"
    )
    (id,) = workspace.library.import_file(file)
    assert [each.id for each in workspace.library.find(Filter("咖啡 café"))] == [id]
    assert workspace.episodes.get(id).episode.steps[0].action == "Search[beans]"


def test_saved_patterns_do_not_change_a_past_training_rollout(workspace):
    episode = play(open_world(), SCRIPTED["expert"])
    ids = workspace.episodes.add_all([(Setup(), episode, Origin(kind, "")) for kind in ("rollout", "branch")])
    workspace.patterns.save("household", saved := Patterns(("arrive",)))
    assert [workspace.patterns.of(workspace.episodes.get(id)) for id in ids] == [open_world().patterns, saved]
