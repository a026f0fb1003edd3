"""Greetings, follow-ups, several questions in one, like requests and Cancel, with a stand-in server as the model."""

import threading

import pytest

from agents.errors import UserError
from agents.knowledge.follow_ups import complete
from agents.knowledge.messages import read_message
from agents.models import checkers, hub
from agents.waiting import Cancelled, watched
from playground import api
from playground.ui.teach import ask_view
from playground.workspace import Workspace, inbox
from playground.workspace.conversation import WHOLE_QUESTION_PLEASE
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from tests.chat_server import refuses, says

pytestmark = pytest.mark.model
PARKING, VISA, WRAPPING = "Is there parking?", "Do you take Visa?", "Do you offer gift wrapping?"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "home")


@pytest.fixture
def desk(tmp_path, mock):
    """Its model asks whenever it is consulted."""
    (table := tmp_path / "products.csv").write_text("sku,name,price\nB7,Camp Chair,$19.90\nB8,Oak Stool,$45.00\n")
    mock.replies[:] = [says("ask:")] * 40
    return api.Helpdesk("shop", home=tmp_path / "home", endpoint=mock.url, model="m", products=table)


def teach(desk, question, answer):
    return desk.answer(desk.ask(question).request, answer)


def remembered(workspace):
    return sorted(entry.question for entry in workspace.bank("shop").entries.newest() if entry.question)


@pytest.mark.parametrize(
    ("message", "clauses"),
    [
        ("Hi, do you ship to Spain? Thanks!", ["do you ship to Spain?"]),
        ("Do you sell cups and saucers?", ["Do you sell cups and saucers?"]),
        ("If I order today, can I get a refund?", ["If I order today, can I get a refund?"]),
        ("My lamp is broken. Can I return it?", ["My lamp is broken. Can I return it?"]),
        ("Where are you and do you take Visa?", ["Where are you?", "do you take Visa?"]),
        ("Is there a lift? Also, do you take Visa?", ["Is there a lift?", "do you take Visa?"]),
        ("???", ["???"]),
    ],
)
def test_a_message_is_cut_only_between_questions(message, clauses):
    assert [clause.text for clause in read_message(message).clauses] == clauses


@pytest.mark.parametrize(
    ("before", "follow_up", "whole"),
    [
        ("Do you ship to France?", "what about Spain?", "Do you ship to Spain?"),
        ("Do you ship to South Africa?", "and to India?", "Do you ship to India?"),
        ("When do you open?", "and on Sundays?", "When do you open on Sundays?"),
        ("How much is shipping to Peru?", "and returns?", None),
        ("Do you ship to South Africa?", "what about Asia?", None),
        ("Do you ship to France?", "and?", None),
    ],
)
def test_a_follow_up_is_completed_only_where_its_place_is_clear(before, follow_up, whole):
    assert complete(follow_up, before) == whole


def test_a_greeting_or_thanks_gets_a_reply_and_leaves_nothing_behind(desk, mock, workspace):
    replies = [desk.ask(message) for message in ("Hello!", "Great, thanks a lot.")]
    assert [(each.id, each.request, each.answer[:5]) for each in replies] == [
        (None, None, "Hello"),
        (None, None, "You a"),
    ]
    assert (workspace.episodes.asked_of("shop"), mock.requests) == ([], [])


@pytest.mark.parametrize("message", ["Hi, do you ship to Spain?", "thanks, but it's still broken", "ส่งของวันไหน"])
def test_a_question_beside_a_pleasantry_reaches_the_inbox(desk, message):
    reply = desk.ask(message)
    assert [each.id for each in desk.inbox()] == [reply.request] and reply.message == message


def test_a_follow_up_is_stored_as_the_whole_question_and_shown_as_understood(desk, workspace):
    teach(desk, "Are you open on Saturdays?", "Yes, until 5.")
    desk.ask("thanks")
    reply = teach(desk, "and on Sundays?", "No.")
    assert (reply.message, reply.question) == ("and on Sundays?", "Are you open on Sundays?")
    assert remembered(workspace) == ["Are you open on Saturdays?", "Are you open on Sundays?"]
    assert "Understood as: Are you open on Sundays?" in ask_view.chat([workspace.episodes.get(reply.id)])


def test_an_unclear_follow_up_is_asked_with_its_turn_before_and_reused_only_after_that(desk, mock):
    teach(desk, WRAPPING, "Yes.")
    taught = teach(desk, "how much is that?", "2 euros.")
    assert taught.question == f"how much is that? (after “{WRAPPING}”)"
    desk.ask(WRAPPING)
    assert desk.ask("How much is that?").answer == "2 euros."
    desk.ask(PARKING)
    mock.replies[:] = [says("use: memory")]
    assert desk.ask("how much is that?").request
    mock.replies[:] = [says("ask:")]
    desk.ask("How much is gift wrapping?")
    assert "2 euros" not in str(mock.requests[-1])


def test_a_pronoun_stands_for_the_product_of_the_turn_before(desk):
    desk.ask("Does the oak stool fold?")
    reply = desk.ask("is it waterproof?")
    assert (reply.question, reply.product) == ("is it waterproof?", "B8")


def test_customers_share_no_turn_before(desk):
    assert desk.ask("and on Sundays?").answer == WHOLE_QUESTION_PLEASE
    desk.ask("Do you ship to France?", conversation="ann")
    desk.ask("Do you have a shop in Italy?", conversation="bob")
    assert desk.ask("what about Spain?", conversation="ann").question == "Do you ship to Spain?"
    assert desk.ask("what about Spain?", conversation="cy").answer == WHOLE_QUESTION_PLEASE
    assert len(desk.inbox()) == 3


def test_two_questions_get_no_answer_until_both_have_one(desk, workspace):
    teach(desk, PARKING, "Behind the shop.")
    waiting = desk.ask(f"{PARKING} {VISA}")
    assert (waiting.answer, waiting.request) == (None, waiting.id)
    assert [each.question for each in desk.inbox()] == [VISA]
    whole = desk.answer(waiting.request, "Yes.")
    assert whole.answer == f"{PARKING}\nBehind the shop.\n\n{VISA}\nYes." == desk.reply(waiting.parts[0].id).answer
    assert remembered(workspace) == [VISA, PARKING]


def test_a_declined_part_is_named_in_the_answer(desk):
    teach(desk, PARKING, "Behind the shop.")
    assert teach(desk, f"{PARKING} {VISA}", "").answer.endswith(f"{VISA}\nSorry, we have no answer to this.")


def test_questions_that_cannot_be_taken_apart_are_asked_whole(desk, mock):
    teach(desk, PARKING, "Behind the shop.")
    message = f"I am coming on Friday. {PARKING} {VISA}"
    mock.replies[:] = [says("use: memory")]
    assert teach(desk, message, "Yes to both.").question == message
    assert desk.ask(message).answer == "Yes to both."


def test_a_message_whose_second_question_fails_leaves_no_turn_behind(desk, mock, workspace):
    mock.refuse = lambda body: refuses(401) if "Visa" in str(body) else None
    with pytest.raises(UserError, match="401"):
        desk.ask(f"{PARKING} {VISA}")
    assert workspace.episodes.asked_of("shop") == []


@pytest.mark.parametrize(("text", "answer"), [("Yes, in 5 days.", "Yes, in 5 days."), ("", None)])
def test_like_requests_wait_as_one_and_one_answer_resolves_them(desk, text, answer):
    wordings = ["Do you ship to Spain?", "do you ship to spain", "Do you deliver to Spain?"]
    ids = [desk.ask(wording).id for wording in wordings]
    near_miss, other_product = desk.ask("Do you ship to Brazil?"), desk.ask(wordings[0], "B7")
    assert [each.alike for each in desk.inbox()] == [tuple(wordings[1:]), (), ()]
    desk.answer(ids[1], text)
    assert [(desk.reply(id).answer, desk.reply(id).request) for id in ids] == [(answer, None)] * 3
    assert [each.id for each in desk.inbox()] == [near_miss.id, other_product.id]


def test_requests_of_different_banks_wait_apart_and_one_can_be_separated(cli, desk, mock, workspace):
    first, second, third = (desk.ask(PARKING).id for _ in range(3))
    other = cli("ask", PARKING, "--endpoint", mock.url, "--model", "m", "--json")["id"]
    assert "[shop] Is there parking? (3 waiting)" in cli("inbox", "list").stdout
    cli("inbox", "separate", first)
    listed = [(each["id"], each["bank"], each["alike"]) for each in cli("inbox", "list", "--json")]
    assert listed == [
        (first, "shop", []),
        (second, "shop", [{"id": third, "question": PARKING}]),
        (other, "default", []),
    ]
    with pytest.raises(UserError, match="not waiting"):
        inbox.separate(workspace, 99)


def test_a_question_that_is_cancelled_half_way_leaves_nothing_behind(desk, mock, workspace):
    reached, release = threading.Event(), threading.Event()

    def hold_the_second_question(body):
        if "Visa" in str(body):
            reached.set()
            release.wait(60)

    def cancel_once_reached(what, seconds):
        if reached.is_set():
            raise Cancelled

    mock.refuse = hold_the_second_question
    with watched(cancel_once_reached), pytest.raises(Cancelled):
        desk.ask(f"{PARKING} {VISA}")
    assert workspace.episodes.asked_of("shop") == []
    release.set()
    assert [desk.ask(VISA).id] == [stored.id for stored in workspace.episodes.asked_of("shop")]


def test_the_command_shows_a_checking_models_download(cli, mock, monkeypatch):
    fetch = hub.fetch

    def download(name, revision, progress=None):
        progress(f"Downloading {name}: 1 of 90 MB")
        return fetch(name, revision)

    monkeypatch.setattr(hub, "fetch", download)
    monkeypatch.setattr(checkers.relevance, "_loaded", None)
    mock.replies[:] = [says("ask:")]
    done = cli("ask", PARKING, "--endpoint", mock.url, "--model", "m")
    assert f"Downloading {checkers.relevance.name}: 1 of 90 MB" in done.stderr and "Downloading" not in done.stdout


def test_the_rate_of_wrong_answers_counts_only_the_agents_own_that_were_marked(desk, workspace):
    teach(desk, PARKING, "Behind the shop.")
    right, also_right, corrected, _unmarked = (desk.ask(PARKING).id for _ in range(4))
    sessions = Sessions(workspace, Models(lambda: False))
    for id in (right, also_right):
        sessions.get(id).mark(True)
    desk.correct(corrected, "It has closed.")
    assert (workspace.episodes.marks("shop"), workspace.episodes.marks("default")) == ((1, 3), (0, 0))
    assert "<b>33</b>" in ask_view.wrong_rate(1, 3) and "n = 3" in ask_view.wrong_rate(1, 3)
