"""The agent on streams of questions, with scripts in the model's place: in the library and in the workspace."""

import gc
import json
from dataclasses import replace
from random import Random

import pytest
from pytest import approx

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings, Episode
from agents.errors import UserError
from agents.evaluation.ablation import ablate
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import Result, summarise
from agents.specs import TaskSpec
from agents.training.demonstrations import demonstrate
from agents.training.learner import Learner
from agents.training.loop import roll_out
from agents.training.memory import RunMemory
from agents.training.presets import load_settings
from agents.worlds import task_source
from agents.worlds.questions.trace import question_trace
from playground.ui.teach import ask_view, stream_view
from playground.workspace import Workspace
from playground.workspace.episodes import Point
from playground.workspace.models import Models
from playground.workspace.predictions import write_predictions
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams
from tests.chat_server import says
from tests.helpers import Lines, WordEmbedder, app_setup, until, write

SOURCE = task_source("support", None, {"length": "60"})
IDS = SOURCE.stream_ids("valid/rugs-0")
ASKING = AgentSettings(advice_limit=1)
SETUP = app_setup(world="support", name="valid/rugs-0", where={"length": "12"}, policy="expert", bank="")


def first(kind):
    return next(world for world in map(SOURCE.open, IDS) if world.task.kind == kind)


def test_every_function_shows_in_the_trace(bank):
    world = first("reasoning")
    executor = Executor.start(world, ASKING, memory=bank)
    player = Lines("search: SELECT colour", "ask:", world.question.knowledge.lesson)
    play_out([executor], player)
    assert player.prompts[1] == "Error: no such column: colour\n>"
    assert [call.function for call in question_trace(executor.episode)] == [
        *("GetQuestion", "RetrieveMemory", "SearchProduct", "SeekAdvice", "UpdateMemory"),
        *("Reflection", "UpdateMemory", "SubmitAnswer", "ClearContext"),
    ]
    assert executor.episode.total_score == approx(0.7)
    again = Executor.start(first("reasoning"), ASKING, memory=bank)
    assert (again.need().history, len(again.episode.recalled)) == ([], 2)
    play_out([again], ExpertPlayer())
    assert [call.function for call in question_trace(again.episode)][2:4] == ["PredictAnswer", "SubmitAnswer"]
    assert again.episode.total_score == 1


def test_after_a_declined_request_the_agent_must_answer_itself():
    executor = Executor.start(first("reasoning"), ASKING)
    write(executor, "ask:")
    executor.answer("", "person")
    assert not any("ask" in option for option in executor.need().options)
    write(executor, "answer: perhaps")
    assert (executor.episode.ending, executor.episode.total_score) == ("lost", -0.3)


def test_a_player_that_never_answers_is_stopped():
    (result,) = play_tasks(SOURCE, IDS[:1], Agent(Lines(*["hello"] * 8), AgentSettings(mode="write")))
    assert (result.right, result.steps) == (False, 8)


def test_a_limit_is_shared_among_the_streams():
    ids = SOURCE.pick("valid", 0, 4)
    assert ids == ["valid/bicycles-0/1", "valid/cameras-0/1", "valid/rugs-0/1", "valid/bicycles-0/2"]
    assert len(SOURCE.pick("valid", 0, 500)) == 500


@pytest.mark.parametrize(("count", "thirds"), [(2, 0), (3, 3)])
def test_a_stream_has_thirds_only_from_three_questions(count, thirds):
    summary = summarise(play_tasks(SOURCE, IDS[:count], Agent(ExpertPlayer(), ASKING)), ASKING)
    assert len(summary.by_stream["valid/rugs-0"].advice_by_third) == thirds


def test_the_ablation_takes_each_part_away():
    agent = Agent(ExpertPlayer(), ASKING, embedder=WordEmbedder())
    scores = dict(ablate(SOURCE, IDS, agent, lambda *_: None))
    rates = {name: summary.advice_rate for name, summary in scores.items()}
    assert 0 == rates["no advice"] < rates["all on"] < rates["no reflection"] < rates["no memory"]
    assert scores["no advice"].success < scores["all on"].success == 1
    assert scores["no tools"].total_score < scores["all on"].total_score
    thirds = scores["all on"].by_stream["valid/rugs-0"].advice_by_third
    assert thirds[2] < thirds[0]


def test_a_stream_keeps_no_episode_once_it_has_ended():
    def alive():
        gc.collect()
        return sum(type(each) is Episode for each in gc.get_objects())

    before, counts = alive(), []
    agent = Agent(ExpertPlayer(), ASKING, embedder=WordEmbedder())
    play_tasks(SOURCE, IDS[:20], agent, lambda done: done == 19 and counts.append(alive() - before))
    assert set(counts) == {1}


def test_predictions_are_in_productqas_layout(question_files, tmp_path):
    source = task_source("productqa", question_files["productqa"])
    results = play_tasks(source, source.pick("test", 0, 90), Agent(ExpertPlayer(), AgentSettings()))
    files = write_predictions(source, results, tmp_path)
    assert [file.name for file in files] == ["all_pans.jsonl", "camera_cases.jsonl", "leggings.jsonl"]
    for file in files:
        gold = (question_files["productqa"] / "test" / file.stem / "qa.jsonl").read_text().splitlines()[:30]
        for want, got in zip(map(json.loads, gold), map(json.loads, file.read_text().splitlines()), strict=True):
            search = want["type"] == "search_qa"
            assert got["short_answer"] == (
                [each["asin"] for each in want["short_answer"][:1]] if search else want["short_answer"]
            )
            assert got["long_answer"] == " ".join(want["long_answer"].split())[:500]


def test_demonstrations_ask_only_when_what_was_shown_is_not_enough():
    seen = set()
    for seed in range(60):
        world = first("reasoning")
        shown = demonstrate(world.copy(), AgentSettings(max_steps=8), Random(seed))
        prompt = shown.turns[0].prompt
        memory = "".join(line for line in prompt.splitlines() if line.startswith("Memory: ")).lower()
        if prompt.endswith("You may ask.\n>"):
            seen.add((any(topic in memory for topic in world.question.knowledge.needs), " ask:\n" in shown.labels[0]))
    assert seen == {(True, False), (False, True)}


def test_rollouts_read_one_snapshot_and_one_of_them_commits(tmp_path, bank):
    (tmp_path / "q.csv").write_text("question,answer\nred lamp?,no\nred lamp?,no\nheavy?,no\nred lamp?,no\n")
    source = task_source("own", tmp_path / "q.csv")
    memory, bonuses = RunMemory(source, bank, seed=0), []
    for iteration, id in enumerate(source.task_ids("test")):
        group = [
            Executor.start(source.open(id), replace(ASKING, reflection=False), memory=memory.snapshot(False))
            for _ in "abc"
        ]
        play_out(group, Lines(*["ask:"] * 3))
        assert len(bank.entries.newest()) == iteration
        bonuses.append(memory.bonus(group[0].world, group[0].episode, False))
        memory.commit([[executor.episode for executor in group]], iteration)
    assert bonuses == approx([0.1, 0.05, 0, 0])
    assert len(bank.entries.newest()) == 4


def test_a_second_pass_over_a_stream_begins_with_an_empty_memory(tmp_path, bank, tiny):
    (tmp_path / "q.csv").write_text("question,answer\nred lamp?,no\nred lamp?,no\nred lamp?,no\n")
    source = task_source("own", tmp_path / "q.csv")
    first, second, last = map(source.open, source.task_ids("test"))
    memory = RunMemory(source, bank, seed=0)
    advised = [Executor.start(world.copy(), replace(ASKING, reflection=False)) for world in (first, second)]
    play_out(advised, Lines("ask:", "ask:"))
    memory.commit([[executor.episode] for executor in advised], 1)
    small = ["loop.rollouts=2", "agent.advice_limit=1", "agent.max_steps=1", "agent.max_tokens=2", "quantization=none"]
    learner = Learner(load_settings(None, None, [f"model={tiny}", *small]), lambda: None)
    groups = roll_out(learner, [last, first, second], 2, memory)
    assert [len(group.episodes[0].recalled) for group in groups] == [1, 0, 0]


def test_the_always_ask_line_pays_for_every_adviser_that_is_consulted(tmp_path, mock):
    (tmp_path / "q.csv").write_text("question\nRed?\n")
    sessions, streams, episodes = open_app(tmp_path)
    advisers = {"advice": "endpoint,person", "adviser_url": mock.url, "adviser_model": "m"}
    stream = streams.create(app_setup("own", data=str(tmp_path / "q.csv"), policy="expert", **advisers))

    def line():
        chart = stream_view.chart(episodes.points(stream.id), 1, stream.setup.advisers())
        return next(trace.y[0] for trace in chart.data if trace.name == "always ask")

    assert line() == approx(0.9)
    mock.replies.append(says("UNSURE"))
    stream.step(), stream.step()
    (session := sessions.get(episodes.requests()[0].episode)).answer("Yes")
    session.reflect()
    assert line() == approx(0.6)


def open_app(home):
    sessions = Sessions(Workspace(home, WordEmbedder()), Models(training=lambda: False))
    return sessions, Streams(sessions), sessions.workspace.episodes


def test_waiting_requests_block_nothing_and_survive_a_restart(tmp_path):
    _, streams, episodes = open_app(tmp_path)
    stream = streams.create(replace(SETUP, stream=replace(SETUP.stream, may_wait=3)))
    stream.run()
    until(lambda: stream.waiting() == 3)
    other = streams.create(SETUP.with_agent(advice="expert"))
    other.run()
    until(lambda: not other.running)
    assert [point.state for point in episodes.points(other.id)] == ["ended"] * 12

    sessions, streams, episodes = open_app(tmp_path)
    request = episodes.requests()[1]
    session = sessions.get(request.episode)
    session.answer("No, <b>never</b>", request.step)
    with pytest.raises(UserError, match="answered already"):
        session.answer("Yes", request.step)
    streams.get(stream.id).run()
    until(lambda: stream.waiting() == 3 and episodes.get(session.id).episode.success)
    assert "No, <b>never</b>" in [entry.answer for entry in sessions.workspace.bank("stream 1").entries.newest()]
    assert "No, &lt;b&gt;never" in ask_view.trace(session.executor.episode)


def test_without_gold_answers_the_person_is_the_expert(tmp_path):
    (tmp_path / "q.csv").write_text("question\nIs it red?\n")
    sessions, streams, episodes = open_app(tmp_path / "home")
    data = str(sessions.workspace.keep_upload(tmp_path / "q.csv"))
    (tmp_path / "q.csv").unlink()
    stream = streams.create(app_setup("own", data, policy="expert", bank=""))
    stream.step()
    stream.step()
    session = sessions.get(episodes.requests()[0].episode)
    with pytest.raises(UserError, match="no gold answer"):
        session.let_expert_answer()
    session.answer("")
    session.act("answer: yes")
    assert episodes.points(stream.id)[0].result.right is None
    assert '<p class="reply">yes</p>' in ask_view.chat([episodes.get(session.id)], stream=stream)
    for right in (True, False):
        session.mark(right)
        assert episodes.points(stream.id)[0].result.right is right


def test_the_chart_shows_what_was_scored_and_entries_know_who_retrieved_them(tmp_path):
    sessions, streams, episodes = open_app(tmp_path)
    stream = streams.create(
        replace(SETUP, tasks=TaskSpec("support", where={"length": "30"})).with_agent(advice="expert", advice_cost=0.2)
    )
    stream.run()
    until(lambda: not stream.running)
    points = episodes.points(stream.id)
    lines = {line.name: line.y[-1] for line in stream_view.chart(points, 30, stream.setup.advisers()).data}
    assert lines["total score"] == approx(1 - 0.2 * sum(point.result.asked for point in points) / 30)
    assert lines["never ask"] < lines["accuracy"] == 1
    assert lines["always ask"] == 0.8
    last = episodes.get(points[-1].episode)
    assert episodes.that_recalled("stream 1", last.episode.recalled[0].id)[0][0] == last.id

    entries = sessions.workspace.bank("stream 1").entries.newest()
    stream.start_ablation()
    until(lambda: not stream.ablating)
    assert len(episodes.ablation(stream.id)) == 5
    assert sessions.workspace.bank("stream 1").entries.newest() == entries


def test_a_request_can_be_declined_after_its_files_have_gone(tmp_path):
    sessions, _, episodes = open_app(tmp_path)
    executor = Executor.start(first("reasoning"), ASKING)
    write(executor, "ask:")
    id = episodes.add(replace(SETUP, tasks=TaskSpec("productqa", str(tmp_path / "gone"))), executor.episode)
    sessions.decline(id, episodes.requests()[0].step)
    assert episodes.requests() == []


def test_a_deleted_bank_stays_gone_and_its_episodes_cannot_reach_a_new_one_of_its_name(tmp_path):
    sessions, streams, episodes = open_app(tmp_path)
    workspace, stream = sessions.workspace, streams.create(replace(SETUP, bank="mine"))
    stream.run()
    until(stream.waiting)
    stream.pause()
    with pytest.raises(UserError, match="is waiting"):
        streams.delete_bank("mine")
    (session := sessions.get(episodes.requests()[0].episode)).answer("Yes")
    session.reflect()
    streams.delete_bank("mine")
    stream.step(), stream.step()
    assert workspace.bank_names() == ["default"]
    lesson = workspace.bank("mine").add_lesson("shop", "Rugs fade.")
    assert lesson == session.executor.episode.requests[0].entry
    for each in (session, open_app(tmp_path)[0].get(session.id)):
        each.mark(False)
        assert not workspace.bank("mine").is_off(lesson)


def test_a_long_streams_chart_is_thinned_and_ends_at_its_true_means():
    task = SOURCE.open(IDS[0]).task
    results = [Result(task, at % 4 > 0, float(at % 4 > 0), at < 999, 0.3 * (at < 999), 1, "", {}) for at in range(2003)]
    points = [Point(at, "ended", result, None) for at, result in enumerate(results)]
    lines = {line.name: line for line in stream_view.chart(points, 2003, SETUP.advisers()).data}
    assert max(len(line.x) for line in lines.values()) <= 200 and lines["accuracy"].x[-1] == 2003
    assert (lines["accuracy"].y[-1], lines["total score"].y[-1]) == approx((1502 / 2003, (1502 - 299.7) / 2003))
    rates = dict(zip(lines["advice rate, last 20"].x, lines["advice rate, last 20"].y, strict=True))
    assert (rates[991], rates[1002], rates[1013], rates[1024]) == approx((1, 17 / 20, 6 / 20, 0))
