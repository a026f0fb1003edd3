"""The shop engine, held to episodes recorded from WebShop's own environment."""

import json
import lzma
import re
import tarfile
from dataclasses import replace
from statistics import fmean

import pytest
from pytest import approx

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.agile.scripts import ExpertPlayer
from agents.credit.efca import Efca, overlay
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.worlds import check_world, task_source
from agents.worlds.shop import pages
from agents.worlds.shop.nouns import STAND_IN, tagger
from agents.worlds.shop.reward import purchase
from agents.worlds.shop.world import Shop
from tests.conftest import data_folder

LIMIT = r", and price lower than [\d.]+ dollars"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("webshop")
    with tarfile.open(data_folder("webshop") / "catalogue.tar.xz") as opened:
        opened.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def source(files):
    return task_source("webshop", files)


@pytest.fixture(scope="module")
def recorded(source):
    """Each recorded episode with our goal of the same number, given the price limit that was drawn then."""
    lines = lzma.decompress((data_folder("webshop") / "transcripts.jsonl.xz").read_bytes()).splitlines()
    pairs = []
    for episode in map(json.loads, lines):
        goal, theirs = (
            source.goals("human" if episode["human_goals"] else "synthetic")[episode["goal_idx"]],
            episode["goal"],
        )
        assert re.sub(LIMIT, "", goal.instruction) == re.sub(LIMIT, "", theirs["instruction_text"])
        pairs.append(
            (episode, replace(goal, instruction=theirs["instruction_text"], price_limit=theirs["price_upper"]))
        )
    return pairs


def listed(step):
    return [asin for asin, _, _ in pages.listed(pages.read(step["observation"]))]


class AsRecorded:
    """The catalogue with the recorded order of results, so that pages can be compared whatever the ranking."""

    def __init__(self, catalogue, steps):
        self.get = catalogue.get
        found = list(dict.fromkeys(asin for step in steps for asin in listed(step)))
        total = int(re.search(r"Total results: (\d+)", steps[0]["observation"])[1])
        self.search = lambda query: [self.get(asin) for asin in (found + found[:1] * total)[:total]]


def test_the_goals_are_counted_and_split_as_in_webshop(source):
    assert (len(source.goals("synthetic")), len(source.goals("human"))) == (6910, 13)
    assert [source.size(split) for split in ("test", "valid", "train")] == [500, 1000, 5410]
    assert all(goal.product.price <= goal.price_limit for goal in source.goals("synthetic"))


@pytest.mark.parametrize(("rich", "key"), [(False, "observation"), (True, "observation_rich")])
def test_every_recorded_page_and_its_clickables(source, recorded, rich, key):
    for episode, goal in recorded:
        shop = Shop(AsRecorded(source.catalogue, episode["steps"]), goal, source.open("0").task, rich, tagger(STAND_IN))
        assert rich or shop.opening == episode["initial"]
        for step in episode["steps"]:
            outcome = shop.step(step["action"])
            assert (outcome.observation, outcome.ending is not None) == (step[key], step["done"])
            assert shop.admissible() == tuple(f"click[{label}]" for label in step["available"]["clickables"])


def test_every_recorded_reward_and_its_parts(source, recorded):
    for episode, goal in recorded:
        product, info = source.catalogue.get(episode["asin"]), episode["reward_info"]
        ours = purchase(goal, product, episode["options"].values(), episode["price"], tagger(STAND_IN))
        theirs = (episode["reward"], info["r_type"], info["r_att"], info.get("r_option", 1), float(info["r_price"]))
        assert (ours.reward, ours.type, ours.attributes, ours.options, ours.price) == approx(theirs)


def test_search_finds_nine_of_lucenes_top_ten(source, recorded):
    shared = []
    for episode, _ in recorded:
        first = episode["steps"][0]
        ours = [product.asin for product in source.catalogue.search(first["action"][7:-1].lower())[:10]]
        shared.append(len(set(ours) & set(listed(first))) / len(listed(first)))
    assert fmean(shared) >= 0.9


def test_efca_reads_the_feedback_beside_the_page(source):
    executor = Executor.start(source.open("1500"), AgentSettings())
    for action in ("click[search]", "search[zzzzqq]", f"search[{executor.world.goal.product.title}]"):
        executor.act(action, "person")
    item = executor.world.admissible()[2]
    for action in (item, "click[< prev]", item, "click[nonsense]", "click[Buy Now]"):
        executor.act(action, "person")
    credits = overlay(executor.episode, executor.world.patterns, Efca()).credits
    assert [credit.feedback for credit in credits] == [-1, -1, 1, 1, 0, 0, -1, 1]
    assert executor.episode.measures.keys() == {"type", "attributes", "options", "price"}


@pytest.mark.parametrize("text", ["plain", "rich"])
def test_the_expert_buys_well_from_the_pages_alone_and_better_with_advice(files, text):
    source = task_source("webshop", files, {"text": text})
    ids = source.pick("train", 0, 100)
    alone, advised = (play_tasks(source, ids, Agent(ExpertPlayer(), AgentSettings(advice_limit=n))) for n in (0, 1))
    assert 0.8 < fmean(result.score for result in alone) < fmean(result.score for result in advised)


def test_advice_becomes_a_lesson_for_the_same_kind_of_task(source, bank):
    settings = AgentSettings(advice_limit=1)
    play_out([Executor.start(source.open("1500"), settings, memory=bank)], ExpertPlayer())
    again = Executor.start(source.open("1500"), settings, memory=bank)
    play_out([again], ExpertPlayer())
    assert again.episode.recalled[0].text.startswith("For ")
    assert not again.episode.requests


def test_a_compact_page_keeps_five_results_and_every_option(source):
    shop = source.open("1500")
    page = shop.step(f"search[{shop.task.goal}]").observation
    assert len(shop.wording.compact(page)) < len(page)
    assert [command[6:-1] in shop.wording.compact(page) for command in shop.admissible()[2:]] == [True] * 5 + [
        False
    ] * 5
    page = shop.step(shop.admissible()[2]).observation
    assert all(command[6:-1] in shop.wording.compact(page) for command in shop.admissible()[6:])


@pytest.mark.parametrize(
    ("text", "message"), [("[]", "no products"), ('[{"asin": "A"}]', "Product 1 of"), ("[{", "not valid")]
)
def test_a_bad_catalogue_is_named_and_leaves_no_index(tmp_path, text, message):
    (tmp_path / "items_shuffle.json").write_text(text)
    (tmp_path / "items_ins_v2.json").write_text("{}")
    for _ in range(2):
        with pytest.raises(UserError, match=message):
            task_source("webshop", tmp_path).size("test")


def test_in_the_generated_shop_reading_the_page_pays_and_so_does_advice():
    source = task_source("shop")
    ids, hasty = source.pick("valid", 0, 100), []
    for shop in map(source.open, ids):
        shop.step(f"search[{shop.task.goal}]")
        shop.step(shop.admissible()[2])
        hasty.append(shop.step("click[buy now]").reward)
    alone, advised = (play_tasks(source, ids, Agent(ExpertPlayer(), AgentSettings(advice_limit=n))) for n in (0, 1))
    scores = [fmean(hasty), fmean(result.score for result in alone), fmean(result.score for result in advised)]
    assert scores[0] + 0.2 < scores[1] < scores[2]


def test_every_generated_goal_can_be_met_and_the_splits_ask_for_different_products():
    source, wanted = task_source("shop"), {}
    for split in ("train", "valid", "test"):
        goals = [source.open(id).goal for id in source.pick(split, 0, 200)]
        wanted[split] = {goal.product.asin for goal in goals}
        for goal in goals:
            chosen = [value for _, value in goal.options]
            assert purchase(goal, goal.product, chosen, goal.product.price, tagger(STAND_IN)).reward == 1
    assert sum(map(len, wanted.values())) == len(set().union(*wanted.values()))


def test_webshop_passes_the_worlds_check(files, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Java.
    assert check_world(task_source("webshop", files)) == []


def test_a_lesson_is_followed_only_for_the_thing_that_it_names():
    shop = task_source("shop").open("valid0")
    expert, alone = shop.teaching.expert(), shop.teaching.expert().options(shop.admissible())
    expert.hear('For sneakers, search for "trainers".')
    assert expert.options(shop.admissible()) == alone
    expert.hear(expert.reflect("what?", "Here they are called slacks."))
    assert next(iter(expert.options(shop.admissible()))).startswith("search[slacks ")


def test_the_expert_puts_a_wrong_option_right_and_the_model_reads_a_page_once():
    executor = Executor.start(task_source("shop").open("valid0"), AgentSettings())
    while len(executor.world.chosen) < 2:
        executor.accept(*ExpertPlayer().respond([(executor, executor.need())]), "expert")
    goal = executor.world.goal
    colours = executor.world.page()
    wrong = next(each.text for each in colours if each.option == "color" and each.text != goal.options[0][1])
    executor.act(f"click[{wrong}]", "person")
    assert executor.need().prompt == f"same page\n> click[{wrong}]\nsame page\n>"
    play_out([executor], ExpertPlayer())
    assert executor.episode.measures["options"] == 1
