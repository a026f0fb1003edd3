"""Late replies on a small page, in Chromium. The tests decide when each slow handler may reply."""

import threading

import gradio as gr
import pytest
from playwright.sync_api import expect

from playground.ui import theme
from playground.ui.blocks import AppBlocks
from playground.ui.common import EVENT, picklist
from tests.browsing import button, field
from tests.helpers import free_port

pytestmark = pytest.mark.browser
PARTS = 20


class SmallPage:
    def __init__(self):
        self.started = threading.Event()
        self.may_reply = threading.Event()
        self.blocks = AppBlocks()
        with self.blocks:
            self.lay_out()
            self.blocks.route_replies()

    def slowly(self, *results):
        def handler():
            self.started.set()
            self.may_reply.wait(60)
            return results

        return handler

    def lay_out(self):
        text, other, done = (gr.Textbox(label=label, interactive=True) for label in ("Text", "Other", "Done"))
        listed = picklist("List", ["old"], interactive=True)
        gr.Button("Slow").click(self.slowly("slow", "slow"), None, [text, other], **EVENT)
        gr.Button("Quick").click(lambda: "quick", None, text, **EVENT)
        live = gr.Button("Live").click(self.slowly("live", "live"), None, [text, other], **EVENT)
        self.blocks.live_events.add(live["id"])

        timer = gr.Timer(0.3, active=False)
        gr.Button("Tick").click(None, None, timer, js="() => ({__type__: 'update', active: true})")
        tick = self.slowly(gr.update(choices=["new", "old"]), "tick", "tick")
        ticked = timer.tick(tick, None, [listed, text, other], **EVENT)
        ticked.then(lambda: (gr.Timer(active=False), "ticked"), None, [timer, done], **EVENT)

        first = gr.Button("Chain").click(lambda: gr.update(visible=True, value="first"), None, text, **EVENT)
        first.then(lambda value: f"server read {value}", text, other, **EVENT)
        first.then(None, text, done, js="value => `browser read ${value}`")

        def add_one(value):
            self.started.set()
            self.may_reply.wait(60)
            return f"{value or ''}+"

        gr.Button("Add").click(add_one, text, text, trigger_mode="always_last", **EVENT)

        parts = [gr.Textbox(label=f"Part {number}") for number in range(PARTS)]

        def fill_parts():
            for number, part in enumerate(parts):
                yield {part: "filled", text: gr.update(visible=True, value=str(number))}
            yield {text: "last"}

        gr.Button("Parts").click(fill_parts, None, [text, *parts], **EVENT)

    def wait_for_request(self, page):
        while not self.started.is_set():
            page.wait_for_timeout(20)


@pytest.fixture(scope="module")
def small():
    small = SmallPage()
    script = (theme.FOLDER / "replies.js").read_text(encoding="utf-8")
    head = small.blocks.script_tags(script)
    small.blocks.launch(
        server_port=free_port(), head=head, theme=theme.theme(), prevent_thread_lock=True, quiet=True, ssr_mode=False
    )
    yield small
    small.blocks.close()


@pytest.fixture
def page(small, profile):
    small.started.clear()
    small.may_reply.clear()
    page = profile.new_page()
    page.goto(small.blocks.local_url)
    expect(field(page, f"Part {PARTS - 1}")).to_be_visible()
    yield page
    small.may_reply.set()
    page.close()


def test_a_late_reply_leaves_typed_text_and_draws_the_rest(small, page):
    button(page, "Slow").click()
    small.wait_for_request(page)
    field(page, "Text").fill("typed")
    small.may_reply.set()
    expect(field(page, "Other")).to_have_value("slow")
    assert field(page, "Text").input_value() == "typed"


@pytest.mark.parametrize(("event", "text"), [("Slow", "quick"), ("Live", "live")])
def test_only_a_live_event_overwrites_a_later_request(small, page, event, text):
    button(page, event).click()
    small.wait_for_request(page)
    button(page, "Quick").click()
    expect(field(page, "Text")).to_have_value("quick")
    small.may_reply.set()
    expect(field(page, "Other")).to_have_value(event.lower())
    assert field(page, "Text").input_value() == text


def test_a_tick_that_is_under_way_when_a_list_opens_is_dropped_whole(small, page):
    button(page, "Tick").click()
    small.wait_for_request(page)
    field(page, "List").click()
    small.may_reply.set()
    expect(field(page, "Done")).to_have_value("ticked")
    expect(page.get_by_role("option")).to_have_count(1)
    assert field(page, "Other").input_value() == ""


def test_a_chained_event_reads_what_the_first_one_set(page):
    button(page, "Chain").click()
    expect(field(page, "Other")).to_have_value("server read first")
    expect(field(page, "Done")).to_have_value("browser read first")


def test_a_request_that_gradio_held_back_reads_what_the_previous_one_set(small, page):
    button(page, "Add").click()
    small.wait_for_request(page)
    button(page, "Add").click()
    small.may_reply.set()
    expect(field(page, "Text")).to_have_value("++")


def test_a_busy_browser_draws_every_result_of_a_generator_in_order(page):
    with page.expect_request("**/queue/data*"):
        button(page, "Parts").click()
    page.evaluate("() => { const end = Date.now() + 2000; while (Date.now() < end); }")  # The results pile up.
    expect(field(page, "Text")).to_have_value("last")
    assert [field(page, f"Part {number}").input_value() for number in range(PARTS)] == ["filled"] * PARTS
    assert field(page, "Text").input_value() == "last"
