"""Asking and teaching, with a stand-in server as the model. test_browser_ask.py has the starter."""

import contextlib
import datetime
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from agents.errors import UserError
from playground import api
from playground.ui.teach import ask_view
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.session import Session, Sessions
from tests.browsing import App
from tests.chat_server import refuses, says

pytestmark = pytest.mark.model
PRODUCTS = "sku,name,price,foldable\nB7,Camp Chair,$19.90,yes\nB8,Oak Stool,$45.00,no\n"
PARKING, FREE = "Is there parking?", "Yes! Behind the shop | by the bins.\nIt is free."
BROKEN = "Half of an emoji: \ud83d"


@pytest.fixture
def desk(tmp_path, mock):
    (tmp_path / "products.csv").write_text(PRODUCTS)
    (tmp_path / "rules.md").write_text("# Dogs\nYou can bring a dog on a lead.\n# Gifts\nWe wrap gifts for 2 euros.\n")
    files = {"products": tmp_path / "products.csv", "documents": tmp_path / "rules.md"}
    return api.Helpdesk("shop", home=tmp_path / "home", endpoint=mock.url, model="m", **files)


@pytest.fixture
def ask(desk, mock):
    """Asks a question to which the model replies with these lines."""

    def ask(question, *lines, product=None):
        mock.replies[:] = map(says, lines)
        return desk.ask(question, product)

    return ask


@pytest.fixture
def teach(desk, mock, ask):
    def teach(question, answer, product=None, lesson="none"):
        waiting = ask(question, "ask:", product=product)
        mock.replies[:] = [says(lesson)]
        return desk.answer(waiting.request, answer)

    return teach


def last_prompt(mock):
    return "\n".join(message["content"] for message in mock.requests[-1]["messages"])


def test_an_answer_is_reused_word_for_word_and_cited(desk, mock, ask):
    waiting = ask(PARKING, "ask:")
    assert (waiting.answer, [each.request for each in desk.inbox()]) == (None, [waiting.id])
    mock.replies[:] = [says("Parking behind the shop is free.")]
    taught = desk.answer(waiting.request, FREE)
    assert (taught.answer, taught.lesson, desk.inbox()) == (FREE, "Parking behind the shop is free.", [])
    again = ask("where can i park", "use: memory")
    ((kind, place, given),) = ((each.kind, each.place, each.given) for each in again.sources)
    assert (again.answer, again.request, kind, place) == (FREE, None, "advice", PARKING)
    assert datetime.datetime.now().timestamp() - given < 600


@pytest.mark.parametrize("line", ["ask:", "answer: no", "use: passage"])
def test_the_very_same_question_gets_its_answer_whatever_the_model_writes(teach, ask, line):
    teach(PARKING, FREE)
    assert ask("is there parking", line).answer == FREE


def test_an_exact_repeat_is_a_rules_step_and_needs_no_model(desk, teach, mock, tmp_path):
    teach(PARKING, FREE)
    mock.refuse = lambda body: refuses(401)
    again = desk.ask(PARKING)
    stored = Workspace(tmp_path / "home").episodes.get(again.id)
    assert (again.answer, [(step.actor, step.sample) for step in stored.episode.steps]) == (FREE, [("nearest", None)])
    chat = ask_view.chat([stored], traced=str(stored.id))
    assert "ReuseAnswer" in chat and "PredictAnswer" not in chat


def test_advice_on_one_product_settles_nothing_about_another(teach, ask, mock):
    teach("Is it waterproof?", "Yes, it is coated.", "B7")
    assert ask("Is it waterproof?", "ask:", product="B8").request and "coated" not in last_prompt(mock)
    teach("Is there a guarantee?", "Our repairs have one.")
    assert ask("Is there a guarantee?", "ask:", product="B8").request


@pytest.mark.parametrize(
    ("question", "product", "lines", "answer", "source"),
    [
        ("how much", "b7", ["use: price"], "The price of Camp Chair is $19.90.", ("row", "B7")),
        ("Does the oak stool fold?", None, ["answer: no from foldable"], "No. Our listing for Oak", ("row", "B8")),
        ("Can I bring my dog?", None, ["use: passage"], "Dogs: You can bring a dog", ("passage", "rules.md, Dogs")),
        (
            "How much is gift wrapping?",
            None,
            ["search: gifts", "use: passage"],
            "Gifts: We wrap gifts for",
            ("passage", "rules.md, Gifts"),
        ),
        (
            "a seat under 20",
            None,
            ["search: SELECT product_id FROM products WHERE price < 20", "use: results"],
            "We have Camp Chair (B7).",
            ("search", "SELECT product_id FROM products WHERE price < 20"),
        ),
    ],
)
def test_the_model_points_and_the_words_come_from_the_source(ask, question, product, lines, answer, source):
    reply = ask(question, *lines, product=product)
    assert reply.answer.startswith(answer) and [(each.kind, each.place) for each in reply.sources] == [source]


def test_a_model_that_writes_no_command_hands_the_question_over(ask):
    assert ask("Why is the sky blue?", *["Hm."] * 4).request


def test_a_correction_holds_and_the_outdated_answer_is_shown_no_more(desk, teach, ask, mock):
    teach("When do you close?", "We close at 6.")
    wrong = ask("how late are you open", "use: memory")
    assert desk.correct(wrong.id, "We close at 8.").answer == "We close at 8."
    assert ask("how late are you open", "ask:").answer == "We close at 8."
    assert ask("When do you close?").answer == "We close at 8."
    assert ask("what time do you close", "use: memory").answer == "We close at 8." and "at 6" not in last_prompt(mock)


def test_correcting_an_answer_keeps_the_same_answer_to_another_question(desk, teach, ask):
    teach("Do you take cheques?", "Yes, with a passport.")
    wrong = teach("Do you take vouchers?", "Yes, with a passport.")
    desk.correct(wrong.id, "Only our own gift cards can be spent here.")
    assert ask("Do you take cheques?", "ask:").answer == "Yes, with a passport."
    assert ask("Do you take vouchers?", "ask:").answer == "Only our own gift cards can be spent here."


def test_a_correction_never_brings_an_older_answer_back(desk, teach, ask):
    desk.correct(teach("How long does delivery take?", "It takes 3 days.").id, "It takes 4 days.")
    desk.correct(ask("how long will my delivery be", "use: memory").id, "It takes 5 days.")
    assert ask("How long does delivery take?", "use: memory").answer == "It takes 5 days."


def test_a_correction_holds_with_or_without_the_question_mark(desk, teach, ask):
    teach("Do you deliver to Spain?", "Yes, in 5 days.")
    desk.correct(ask("do you deliver to spain", "ask:").id, "Mainland UK only.")
    assert ask("Do you deliver to Spain?", "ask:").answer == "Mainland UK only."


def test_correcting_one_yes_leaves_the_others(desk, teach, ask):
    teach("Do you take Visa?", "Yes.")
    teach("Is the shop heated?", "Yes.")
    desk.correct(ask("is your shop heated", "use: memory").id, "Yes!")
    assert ask("Do you take Visa?", "ask:").answer == "Yes."


def test_a_product_is_the_same_whether_it_is_picked_or_named(desk, teach, ask, mock):
    assert teach("What warranty has the oak stool?", "It has five years.", lesson="It has five years.").lesson is None
    assert ask("What warranty has it?", "use: memory", product="B8").answer == "It has five years."
    assert ask("What warranty has it?", "ask:", product="B7").request and "five years" not in last_prompt(mock)
    teach("Is it taller than the oak stool?", "By 5 cm.", product="B7")
    assert ask("Is it taller than the oak stool?", "ask:", product="B7").answer == "By 5 cm."


def test_documents_are_kept_apart_whatever_their_paths(tmp_path, monkeypatch):
    for folder in ("returns", "postage"):
        (tmp_path / "site" / folder).mkdir(parents=True)
        (tmp_path / "site" / folder / "index.md").write_text(f"About {folder}.")
    monkeypatch.chdir(tmp_path / "site" / "returns")
    with pytest.raises(UserError, match=r"Two documents are called index\.md"):
        api.Helpdesk(home=tmp_path / "home", documents=["index.md", "../postage/index.md"])
    copy = Workspace(tmp_path / "home").keep_upload(Path(".."))
    assert (copy.name, sorted(each.name for each in copy.iterdir())) == ("site", ["postage", "returns"])


def test_a_correction_overrules_a_document(desk, ask):
    desk.correct(ask("Can I bring my dog?", "use: passage").id, "Only guide dogs.")
    assert ask("Can I bring my dog?", "use: passage").answer == "Only guide dogs."


def test_a_declined_request_gives_no_answer_and_teaches_nothing(desk, ask):
    declined = desk.answer(ask(PARKING, "ask:").request, "")
    assert (declined.answer, declined.request, desk.inbox()) == (None, None, [])
    assert ask(PARKING, "ask:").request


def test_mistakes_are_named_and_leave_nothing_behind(desk, ask, teach, tmp_path):
    answered = teach(PARKING, FREE)
    for call, message in (
        (lambda: desk.ask(" "), "Type a question"),
        (lambda: desk.ask("x" * 5000), "up to 4,000"),
        (lambda: desk.ask("Price?", "Z9"), "'Z9', which is not in the table"),
        (lambda: desk.answer(answered.id, "Again."), "not waiting"),
        (lambda: desk.answer(99, "Who?"), "99"),
        (lambda: desk.correct(answered.id, " "), "Type the right answer"),
        (lambda: api.Helpdesk(home=tmp_path / "home", documents=tmp_path / "no.md"), "no.md does not exist"),
    ):
        with pytest.raises(UserError, match=message):
            call()
    assert desk.inbox() == [] and ask(PARKING, "ask:").answer == FREE


def entries(tmp_path):
    return [(each.answer, each.state) for each in Workspace(tmp_path / "home").bank("shop").entries.newest()]


def test_half_of_a_character_is_refused_before_anything_changes(desk, ask, teach, tmp_path):
    teach(PARKING, FREE)
    answered, waiting = ask("where can i park", "use: memory"), ask("Is there a cafe?", "ask:")
    workspace = Workspace(tmp_path / "home")
    before = workspace.episodes.asked_of("shop")
    for call in (
        lambda: desk.ask(BROKEN),
        lambda: desk.ask("Is it red?", BROKEN),
        lambda: desk.answer(waiting.id, BROKEN),
        lambda: desk.correct(answered.id, BROKEN),
        lambda: workspace.bank("shop").search(BROKEN),
    ):
        with pytest.raises(UserError, match="half of a character"):
            call()
    assert workspace.episodes.asked_of("shop") == before
    assert entries(tmp_path) == [(FREE, "on")]


def test_a_stored_question_with_half_of_a_character_can_still_be_shown(ask, tmp_path):
    stored = Workspace(tmp_path / "home").episodes.get(ask("Can I bring my dog?", "use: passage").id)
    stored.episode.task = replace(stored.episode.task, goal=BROKEN)
    assert b"Half of an emoji: ?" in ask_view.chat([stored]).encode()


@pytest.mark.parametrize(("text", "stored"), [(FREE, [(FREE, "on")]), ("", []), ("No idea", [("No idea", "off")])])
def test_an_answer_that_is_sent_twice_counts_once(desk, teach, tmp_path, text, stored):
    first = teach(PARKING, text)
    assert desk.answer(first.id, text) == first
    assert entries(tmp_path) == stored


def test_a_correction_that_is_sent_twice_counts_once_unless_another_came_between(desk, teach, ask, tmp_path):
    id = teach(PARKING, FREE).id
    assert desk.correct(id, "Not on Sundays.") == desk.correct(id, "Not on Sundays.")
    assert entries(tmp_path) == [("Not on Sundays.", "on"), (FREE, "off")]
    desk.correct(ask(PARKING, "ask:").id, "The car park has closed.")
    desk.correct(id, "Not on Sundays.")
    assert ask(PARKING, "ask:").answer == "Not on Sundays."


def test_each_of_two_corrections_at_once_is_acknowledged_with_its_own_text(desk, teach, monkeypatch):
    id, both_stored, correct = teach(PARKING, FREE).id, threading.Barrier(2), Session.correct

    def correct_and_let_the_other_in(self, text):
        correct(self, text)
        with contextlib.suppress(threading.BrokenBarrierError):
            both_stored.wait(timeout=2)

    monkeypatch.setattr(Session, "correct", correct_and_let_the_other_in)
    texts = ["Only for an hour.", "Not on Sundays."]
    with ThreadPoolExecutor(2) as pool:
        assert [each.answer for each in pool.map(lambda text: desk.correct(id, text), texts)] == texts


def test_teaching_is_finished_without_a_lesson_when_the_endpoint_fails(desk, ask, mock, tmp_path):
    waiting = ask(PARKING, "ask:")
    mock.refuse = lambda body: refuses(401)
    taught = desk.answer(waiting.id, FREE)
    assert (taught.answer, taught.lesson) == (FREE, None)
    (stored,) = Workspace(tmp_path / "home").episodes.asked_of("shop")
    assert stored.episode.ending == "won" and "could not reflect" in ask_view.chat([stored])
    assert desk.correct(waiting.id, "Not on Sundays.").answer == "Not on Sundays."


def test_a_turn_that_stopped_before_its_reflection_can_be_corrected(desk, ask, mock, tmp_path):
    id = ask(PARKING, "ask:").id
    Sessions(Workspace(tmp_path / "home"), Models(lambda: False)).get(id).answer(FREE)
    mock.refuse = lambda body: refuses(401)
    assert desk.correct(id, "Not on Sundays.").answer == "Not on Sundays."


def test_a_question_on_which_the_endpoint_fails_leaves_no_turn_behind(desk, mock, tmp_path):
    mock.refuse = lambda body: refuses(401)
    with pytest.raises(UserError, match="401"):
        desk.ask(PARKING)
    assert Workspace(tmp_path / "home").episodes.asked_of("shop") == []


def test_advice_that_is_switched_on_again_is_the_answer(cli, desk, teach, ask, tmp_path):
    desk.correct(teach(PARKING, FREE).id, "The car park has closed.")
    cli("memory", "on", 1, "--bank", "shop")
    assert ask(PARKING, "ask:").answer == FREE
    assert entries(tmp_path) == [("The car park has closed.", "replaced"), (FREE, "on")]


def test_the_commands_share_a_lasting_bank_and_its_files(cli, mock, tmp_path):
    def ask(question, line, *options):
        mock.replies[:] = [says(line), says("none")]
        return cli("ask", question, "--endpoint", mock.url, "--model", "m", *options, "--json")

    (table := tmp_path / "products.csv").write_text(PRODUCTS)
    first = ask(PARKING, "ask:", "--bank", "shop", "--products", table, "--keep")
    table.unlink()
    assert (first["answer"], first["sources"]) == (None, [])
    assert cli("inbox", "list", "--json") == [
        {"id": first["request"], "question": PARKING, "bank": "shop", "alike": []}
    ]
    assert "Remembered: Yes!" in cli("inbox", "answer", first["request"], FREE).stdout
    again = ask("where can i park", "use: memory", "--bank", "shop")
    assert (again["answer"], again["request"], again["sources"][0]["kind"]) == (FREE, None, "advice")
    assert "$45.00" in ask("price?", "use: price", "--bank", "shop", "--product", "B8")["answer"]
    assert ask(PARKING, "ask:")["request"], "Another bank knows nothing of it."
    cli("inbox", "correct", again["id"], "The car park has closed.")
    assert ask("where can i park", "ask:", "--bank", "shop")["answer"] == "The car park has closed."


def test_eval_starts_from_a_bank_only_when_it_is_named(cli, teach, tmp_path):
    teach(PARKING, "Behind the shop.")
    (listed := tmp_path / "list.csv").write_text(f"question,answer\n{PARKING},Behind the shop.\n")
    options = ("eval", "--questions", listed, "--policy", "nearest", "--json")
    assert (cli(*options)["total_score"], cli(*options, "--bank", "shop")["total_score"]) == (0.7, 1.0)


def test_http_asks_and_teaches_behind_the_login_and_the_origin_check(tmp_path, monkeypatch):
    monkeypatch.setenv("AGILE_LOGIN", "me:a long password")
    app = App(tmp_path)
    try:
        client = httpx.Client(base_url=f"http://127.0.0.1:{app.port}/api", trust_env=False, timeout=180)
        question = {"question": PARKING}
        assert client.get("/inbox").status_code == 401
        assert client.post("/ask", json=question, auth=("me", "a wrong password")).status_code == 401
        client.auth = ("me", "a long password")
        assert client.post("/ask", json=question, headers={"Origin": "http://evil.example"}).status_code == 403
        for body in (
            "{",
            "[]",
            json.dumps(question | {"products": "/etc/passwd"}),
            json.dumps(question | {"bank": "x"}),
        ):
            assert (refused := client.post("/ask", content=body)).status_code == 400 and refused.json()["error"]
        id = client.post("/ask", json=question).json()["request"]
        assert client.get("/inbox").json() == [{"id": id, "question": PARKING, "bank": "default", "alike": []}]
        assert client.post("/reply", json={"id": id}).json()["request"] == id
        assert "whole question" in client.post("/ask", json={"question": "and on Sundays?"}).json()["answer"]
        for route, body in (("/ask", {"question": BROKEN}), ("/answer", {"id": id, "text": BROKEN})):
            refused = client.post(route, content=json.dumps(body))
            assert refused.status_code == 400 and "half of a character" in refused.json()["error"]
        assert (first := client.post("/answer", json={"id": id, "text": FREE}).json())["advised"]
        assert client.post("/answer", json={"id": id, "text": FREE}).json() == first
        assert (again := client.post("/ask", json=question).json())["answer"] == FREE
        assert client.post("/correct", json={"id": again["id"], "text": "None."}).json()["answer"] == "None."
        client.post("/ask", json={"question": "Do you ship to France?", "conversation": "ann"})
        follow_up = client.post("/ask", json={"question": "what about Spain?", "conversation": "ann"})
        assert follow_up.json()["question"] == "Do you ship to Spain?"
    finally:
        app.kill()
