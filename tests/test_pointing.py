"""What a model that points is shown and taught, and the parts of a user's list."""

import json
import math
import re
from dataclasses import replace
from random import Random

import pytest

from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, play_out
from agents.episode import AgentSettings, Choice, Recalled, Sample
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.knowledge.products import ProductTable
from agents.specs import AgentSpec
from agents.training.hindsight import SimulatedMemory, demonstrate_in_hindsight
from agents.training.presets import load_settings
from agents.training.segments import training_segments
from agents.worlds import task_source
from agents.worlds.questions.world import QuestionWorld
from tests.helpers import WordEmbedder

pytestmark = pytest.mark.model
POINTING = AgentSettings(pointing=True, advice_limit=1, ask_below=0.7)
PRODUCTS = "sku,name,price,frame\nB7,Camp Chair,19.90,steel tube\nB8,Oak Stool,45.00,solid oak\n"


def own(tmp_path, rows, **where):
    (tmp_path / "products.csv").write_text(PRODUCTS)
    (tmp_path / "questions.csv").write_text("question,sku,answer\n" + "\n".join(rows))
    return task_source("own", str(tmp_path), where)


def take(executor, command, probability):
    choice = Choice(0, math.log(probability))
    executor.accept(Sample(executor.need().prompt, f" {command}\n", choices=(choice,)), "model")


def test_the_exact_prompt_that_the_starter_was_trained_on(tmp_path, bank):
    source = own(tmp_path, ["Will the frame rust?,B7,no", "any in solid oak?,,[B8]", "What is the price?,B8,45"])
    bank.store_advice("own/questions/B7", "t", "Does the frame rust?", "No, it is painted.", "person")
    prompts = [Executor.start(source.open(id), POINTING, memory=bank).need().prompt for id in source.task_ids("all")]
    assert [re.sub(r"match [5-9]\d", "match NN", prompt) for prompt in prompts] == [
        "Product: Camp Chair; price: 19.90; frame: steel tube\nQuestion: Will the frame rust?\n"
        "Memory (match NN): Does the frame rust? => No, it is painted.\n>",
        "Example row: Camp Chair; price: 19.90; frame: steel tube\nQuestion: any in solid oak?\n"
        "Named: frame: solid oak\nSearch (match NN): frame solid oak\n>",
        "Product: Oak Stool; price: 45.00; frame: solid oak\nQuestion: What is the price?\n"
        "Cell (match NN): The price of Oak Stool is 45.00.\n>",
    ]


@pytest.mark.parametrize(
    ("question", "command", "probability", "answers"),
    [
        ("What is the price?", "use: cell", 0.1, True),
        ("What is the price?", "answer: yes", 0.99, False),
        ("Does the price include delivery?", "answer: yes", 0.99, False),
    ],
)
def test_for_a_customer_the_check_counts_and_not_the_models_probability(
    tmp_path, question, command, probability, answers
):
    executor = Executor.start(own(tmp_path, [f"{question},B7,19.9"]).open("questions/1"), POINTING)
    take(executor, command, probability)
    assert (executor.episode.success, executor.phase) == (answers, "done" if answers else "wait for advice")


def test_a_remembered_answer_needs_a_good_match_however_sure_the_model_is(tmp_path, bank):
    source = own(tmp_path, ["Can I track my late parcel?,,No."])
    executor = Executor.start(source.open("questions/1"), POINTING, memory=bank)
    for match, phase in ((0.69, "wait for advice"), (0.71, "done")):
        executor.episode.recalled = (Recalled(1, "", 0.9, question="Is there tracking?", answer="No.", match=match),)
        played = Executor(source.open("questions/1"), replace(executor.episode, steps=[]))
        take(played, "use: memory", 0.99)
        assert played.phase == phase


def test_a_lesson_on_one_product_reaches_only_others_of_its_kind(tmp_path, bank):
    source = own(tmp_path, ["Will it dent?,B8,yes", "Will it dent?,B7,no"])
    oak, steel = map(source.open, source.task_ids("all"))
    advice = "Yes, solid oak will dent. This one has a scratch."
    assert oak.advising.supports("Solid oak will dent.", "Will it dent?", advice)
    assert not oak.advising.supports("This one has a scratch.", "Will it dent?", advice)
    bank.add_lesson("own/questions", "Solid oak will dent.")
    assert ["Lesson" in Executor.start(each, POINTING, memory=bank).need().prompt for each in (oak, steel)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("frame = 'solid oak'", "frame = 'solid oak'"),
        ("frame = ' oaken' AND price < 50", "frame = 'solid oak' AND price < 50"),
        ("price = 'Solid Oak'", "frame = 'solid oak'"),
        ("price < 50", None),
        ("frame = 'solid oak' AND size < 5", None),
    ],
)
def test_a_query_is_held_to_the_tables_values_or_becomes_a_request(tmp_path, written, sent):
    stream = own(tmp_path, ["any in solid oak?,,[B8]"]).stream("questions")
    executor = Executor.start(QuestionWorld(replace(stream, answers_need_a_source=False), 0), POINTING)
    take(executor, f"search: SELECT product_id FROM products WHERE {written}", 0.9)
    assert [(move.action.partition("WHERE ")[2], move.observation) for move in executor.episode.moves] == (
        [(sent, "Found: B8")] if sent else []
    )


def test_each_world_has_its_starter_and_the_threshold_follows_the_cost():
    assert [AgentSpec().weights(world).adapter for world in ("household", "own")] == ["starter", "starter-questions"]
    thresholds = [AgentSpec().settings(world).ask_below for world in ("household", "own", "medmcqa")]
    assert thresholds == pytest.approx([0, 0.7, 0.6])
    assert AgentSpec(adapter="starter").settings("own") == replace(
        AgentSpec().settings("own"), pointing=False, ask_below=0
    )


def test_the_nearest_neighbour_rule_reuses_from_a_cosine_of_three_quarters(tmp_path):
    rows = ["red green blue black,,One.", "red green blue black white,,One.", "red green grey pink,,Two."]
    source = own(tmp_path, rows)
    agent = Agent(SCRIPTED["nearest"], AgentSettings(advice_limit=1), (), WordEmbedder())
    results = play_tasks(source, list(source.task_ids("all")), agent)
    assert [(each.right, each.paid) for each in results] == [(True, 0.3), (True, 0), (True, 0.3)]


def test_a_label_is_what_would_have_been_right_with_only_earlier_advice(tmp_path):
    rows = [
        "Do you deliver abroad?,,Only to Spain.",
        "How much?,B8,45.00",
        "do you deliver abroad too?,,Only to Spain.",
    ]
    source = own(tmp_path, [*rows, "Do you deliver at night?,,Never after 8."])
    past, rng = SimulatedMemory(source, WordEmbedder()), Random()
    rng.random = lambda: 0.5  # None of the rare cases.
    games = map(source.open, source.task_ids("all"))
    labels = [demonstrate_in_hindsight(game, game.teaching.hindsight, past, POINTING, rng).labels for game in games]
    assert labels == [[{f" {command}\n": 1.0}] for command in ("ask:", "use: cell", "use: memory", "ask:")]


def test_the_parts_of_a_list_share_no_question_and_stay_put_as_it_grows(tmp_path):
    def parts(rows):
        source = own(tmp_path, rows, parts="on")
        return [
            {source.open(id).task.goal.lower() for id in source.task_ids(part)} for part in ("train", "valid", "test")
        ]

    rows = [f"Is size {number} in stock?,,yes" for number in range(200)]
    before, after = parts(rows[:100]), parts([row.lower() for row in rows[:50]] + rows)
    assert sum(map(len, after)) == len(set().union(*after)) == 200
    assert all(old <= new for old, new in zip(before, after, strict=True))
    assert len(after[0]) > 120 and own(tmp_path, rows).size("test") == 200, "Outside a run, `test` is the whole list."
    with pytest.raises(UserError, match="too short"):
        parts(rows[:1])


def test_the_starters_recipe_reads_no_held_out_question(question_files):
    settings = load_settings("starter-questions", None, [f"data={question_files['productqa']}"])
    source = settings.task_spec().source()
    assert set(source.stream_names("train")).isdisjoint(source.stream_names(settings.eval.split))
    assert {each.task_spec().split for each in settings.rehearse} == {"train"}
    answers = {
        split: {
            question.text
            for number in range(60)
            for question in task_source("helpdesk").stream(f"{split}/business-{number}").questions
            if question.kind == "faq"
        }
        for split in ("train", "test")
    }
    assert answers["test"] and answers["train"].isdisjoint(answers["test"])


def test_bankings_official_files_give_one_answer_for_each_kind(tmp_path):
    kinds = ("card_arrival", "Refund_not_showing_up", "age_limit", "top_up_failed")
    (folder := tmp_path / "repository" / "banking_data").mkdir(parents=True)
    (folder / "test.csv").write_text("text,category\n" + "".join(f"Q{n}?,{kinds[n // 5]}\n" for n in range(20)))
    whole, unseen = (
        task_source("banking77", str(tmp_path), where).stream("test") for where in ({}, {"kinds": "unseen"})
    )
    assert len({each.short for each in whole.questions[:10]}) > 2, "The file is sorted by kind, and the stream is not."
    assert [each.short for each in unseen.questions] == ["Please see our help page on top up failed."] * 5


def test_a_warm_start_takes_the_won_transcripts_without_their_refused_moves(cli, tiny, tmp_path):
    def episode(won, *moves):
        steps = [{"action": action, "observation": observation} for action, observation in moves]
        return json.dumps({"task": "Find tea.", "observation": "A kitchen.", "steps": steps, "success": won}) + "\n"

    won = episode(True, ("dance", "Nothing happens."), ("open tin", "You open the tin."))
    (file := tmp_path / "mine.jsonl").write_text(won + episode(False, ("sing", "You sing.")))
    small = (f"model={tiny}", "adapter=none", "iterations=1", "eval.episodes=1", "agent.max_steps=2")
    run = cli("warm-start", "--transcripts", file, *(f"--set={each}" for each in small), "--json")
    (taught,) = (tmp_path / "home" / "runs" / run["name"] / "files").rglob("*.jsonl")
    labels = [label for line in taught.read_text().splitlines() for label in json.loads(line)["labels"] if label]
    assert (run["state"], labels) == ("finished", [{" open tin\n": 1.0}])


def test_a_run_trains_on_a_banks_advice_and_is_tested_on_another_part(cli, tiny, tmp_path):
    rows = [
        f"own/questions/answers,Is aisle {number} open?,Aisle {number} opens at {number % 9}." for number in range(40)
    ]
    small = (f"model={tiny}", "adapter=none", "agent.pointing=true", "iterations=1", "tasks=8", "rehearse=[]")
    train = ("warm-start", "--bank", "shop", *(f"--set={each}" for each in small))
    (file := tmp_path / "advice.csv").write_text("scope,question,answer\n" + "\n".join(rows[:5]))
    cli("memory", "import", file, "--bank", "shop")
    assert "has 5 questions" in cli(*train, code=2).stderr
    file.write_text("scope,question,answer\n" + "\n".join(rows))
    cli("memory", "import", file, "--bank", "shop")
    run = cli(*train, "--json")
    assert run["state"] == "finished" and 0 < run["after"]["episodes"] < 15
    assert list(run["after"]["by_stream"]) == ["test"]


def test_a_customer_gets_only_a_search_that_was_checked(tmp_path):
    executor = Executor.start(own(tmp_path, ["a stool under 50,,[B8]"]).open("questions/1"), POINTING)
    assert "search:" not in executor.episode.admissible
    take(executor, "use: search", 0.1)
    assert executor.episode.success and executor.episode.reply.endswith("We have Oak Stool (B8).")


def test_advice_that_names_one_product_is_not_shown_for_another(tmp_path, bank):
    source = own(tmp_path, ["Will the oak stool last outdoors?,,yes", "Will the camp chair last outdoors?,,no"])
    bank.store_advice("own/questions/answers", "t", "Does the oak stool last outdoors?", "Yes, for years.", "person")
    prompts = [Executor.start(source.open(id), POINTING, memory=bank).need().prompt for id in source.task_ids("all")]
    assert ["for years" in prompt for prompt in prompts] == [True, False]


def test_the_longest_title_in_a_question_names_its_product():
    table = ProductTable("products", {"L1": {"title": "Desk lamp"}, "L2": {"title": "Desk lamp XL"}})
    asked = ("Is the desk lamp dimmable?", "And the Desk lamp XL?", "Is L1 as tall as L2?")
    assert [table.mentioned_in(text) for text in asked] == ["L1", "L2", None]


def test_a_briefed_model_that_chooses_can_give_a_customer_only_a_sources_words(tmp_path):
    world = own(tmp_path, ["How much?,B7,19.9"]).open("questions/1")
    chooses, writes = (
        Executor.start(world.copy(), replace(POINTING, briefing=True, mode=mode)).world for mode in ("choose", "write")
    )
    assert (
        chooses.admissible() == ("use: price", "use: frame", "use: cell", "search:")
        and "answer:" in writes.admissible()
    )


def test_a_garbled_lesson_is_not_kept_for_a_customer(tmp_path):
    world, advice = own(tmp_path, ["Do you deliver to Spain?,,yes"]).open("questions/1"), "Yes, in 5 to 7 days."
    lessons = ("We deliver to Spain in 5 to 7 days.", "In 5 to 7 days, passage must be in 5 to 7.")
    assert [world.advising.supports(each, world.task.goal, advice) for each in lessons] == [True, False]


def test_an_exact_repeat_gives_no_tokens_to_train_on(tmp_path, bank):
    class Asking:
        actor, spec = "model", None

        def respond(self, turns):
            return [Sample(need.prompt, " ask:\n", (1,), (2,), (Choice(0, -0.1),)) for _, need in turns]

    source = own(tmp_path, ["Will it rust?,B7,no", "Is it heavy?,B8,yes"])
    bank.store_advice("own/questions/B7", "t", "Will it rust?", "No, it is painted.", "person")
    executors = [Executor.start(source.open(id), POINTING, memory=bank) for id in source.task_ids("all")]
    play_out(executors, Asking())
    repeat, new = (executor.episode for executor in executors)
    assert (repeat.success, [step.actor for step in repeat.steps]) == (True, ["nearest"])
    assert training_segments(repeat, (0, 0)) == []
    assert (new.steps[0].actor, len(training_segments(new, (0, 1)))) == ("model", 1)


def test_the_world_lists_a_pointer_and_carries_it_out_and_the_episode_replays_without_its_memory(tmp_path, bank):
    source = own(tmp_path, ["Is it going to rust?,B7,no"])
    entry = bank.store_advice("own/questions/B7", "t", "Will it rust?", "No, it is painted.", "person")
    executor = Executor.start(source.open("questions/1"), POINTING, memory=bank)
    assert "use: memory" in executor.episode.admissible
    executor.act("use: memory", "person")
    (step,) = executor.episode.steps
    assert (step.action, step.reply) == ("answer: No, it is painted.", "No, it is painted.")
    assert ([cited.entry for cited in step.sources], executor.episode.success) == ([entry], True)
    assert source.open("questions/1").step(step.action).ending == "won"


def test_an_advisers_words_are_never_taken_for_a_pointer(tmp_path):
    executor = Executor.start(own(tmp_path, ["Is it steel?,B7,yes"]).open("questions/1"), POINTING)
    take(executor, "ask:", 1.0)
    executor.answer("yes from cell", "endpoint")
    assert (executor.episode.steps[-1].action, executor.episode.steps[-1].sources) == ("answer: yes from cell", ())
