"""Requests for advice across tabs, and replies that come late, in Chromium. Scripts and a mock server play."""

import json
import re

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.browsing import App, button, choose, field, link, open_tool, slide, submit, turn, type_action, unfold, visit
from tests.chat_server import refuses, says
from tests.helpers import hiding_place, open_world, until

pytestmark = [pytest.mark.browser, pytest.mark.model]
# Holds back the server's stream of replies while `window.held` is set, as a busy computer would.
SLOW_REPLIES = """const send = window.fetch.bind(window);
window.fetch = async (resource, options) => {
    const response = await send(resource, options);
    if (!String(resource.url ?? resource).includes('/queue/data')) return response;
    return new Response(response.body.pipeThrough(new TransformStream({async transform(chunk, output) {
        while (window.held) await new Promise(go => setTimeout(go, 20));
        output.enqueue(chunk);
    }})), response);
};"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app"))
    yield app
    app.kill()


def scripted(page):
    choose(page, "Player", "Scripted expert")
    field(page, "Use memory").uncheck()
    return page


def asking(page):
    return page.locator(".answer-box h3").filter(visible=True)


def own_stream(page, file, rows):
    file.write_text("question,answer\n" + "\n".join(rows))
    visit(page, "ask")
    choose(page, "Questions", "Your own questions")
    page.locator("#own-questions input[type=file]").set_input_files(file)
    expect(page.locator("#own-questions .filename")).to_be_visible()
    unfold(page, "Agent")
    choose(page, "Player", "Scripted expert")
    unfold(page, "Options for a new stream")
    slide(page, "Hold once this many wait for you", 9)
    button(page, "New stream").click()
    expect(field(page, "Questions on show")).to_have_value(re.compile(f"{file.name}$"))
    expect(page.locator("#ask-page .heading")).to_contain_text(f"0 of {len(rows)} answered")
    button(page, "Run").click()
    expect(page.locator("#chat .turn")).to_have_count(len(rows))


def test_a_tab_follows_an_answer_from_the_inbox_and_a_closed_tabs_episode_goes_on(open_page):
    playing, closed, inbox = scripted(open_page()), scripted(open_page()), open_page()
    for page in (playing, closed):
        button(page, "Run").click()
        expect(asking(page)).to_be_visible()
    closed.close()
    visit(inbox, "inbox")
    for left in (1, 0):
        expect(inbox.locator(".requests button")).to_have_count(left + 1)
        submit(inbox, "Your answer", f"It is at {hiding_place(open_world())}.")
        expect(inbox.locator(".requests button")).to_have_count(left)
    expect(playing.locator(".outcome")).to_contain_text("Won")
    expect(inbox.locator("#unfinished li")).to_have_count(1)
    link(inbox, "Open in Play").click()
    expect(inbox.locator(".transcript .advice")).to_contain_text("It is at")
    inbox.reload()
    button(inbox, "Step").click()
    expect(inbox.locator(".step")).to_have_count(1)

    visit(playing, "episodes")
    link(playing, "Open in Play").first.click()
    expect(playing.locator(".step").filter(visible=True)).to_have_count(1)
    button(playing, "Run").click()
    expect(inbox.locator(".outcome")).to_contain_text("Won")


def test_an_action_goes_to_the_request_on_screen_and_the_export_has_every_question(open_page, tmp_path):
    page = open_page()
    own_stream(page, tmp_path / "q.csv", ["First?,", "Second?,", "=Third?,", "Fourth?,no", "Fifth?,"])
    expect(asking(page)).to_contain_text("First?")
    field(page, "Your answer").fill("for the first")
    button(turn(page, "Third?"), "Answer this").click()
    expect(asking(page)).to_contain_text("Third?")
    expect(field(page, "Your answer")).to_have_value("")
    submit(page, "Your answer", "Yes, the third")
    expect(asking(page)).to_contain_text("First?")
    expect(field(page, "Your answer")).to_have_value("for the first")
    button(turn(page, "Fourth?"), "Correct it").click()
    expect(asking(page)).to_have_count(0)

    visit(page, "inbox")
    page.locator(".requests button", has_text="Second?").click()
    expect(asking(page)).to_contain_text("Second?")
    button(page, "Decline").click()
    expect(asking(page)).to_contain_text("First?")
    button(page, "Decline").dispatch_event("click", {"detail": 2})  # The second click of a slow double click.
    page.wait_for_timeout(2000)
    expect(page.locator(".requests button")).to_have_text([re.compile("First"), re.compile("Fifth")])

    visit(page, "ask")
    expect(page.locator(".ungraded")).to_contain_text("of the 2 graded")
    expect(page.locator(".scores")).to_have_text("100% accuracy50% advice rate0.850 total score")
    button(page, "Export a spreadsheet").click()
    with page.expect_download() as download:
        page.locator("#exported-stream a[download$='.xlsx']").click()
    download.value.save_as(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [[row[1], *row[3:]] for row in sheet.values if row[0] != 2] == [
        ["question", "answer", "who answered", "mark"],
        ["First?", None, None, "waiting"],
        ["=Third?", "Yes, the third", "you", "right"],
        ["Fourth?", "no", "agent", "right"],
        ["Fifth?", None, None, "waiting"],
    ]
    assert sheet["B4"].data_type == "s"
    button(page, "Export predictions").click()
    with page.expect_download() as download:
        page.locator("#exported-stream a[download$='.jsonl']").click()
    records = list(map(json.loads, download.value.path().read_text().splitlines()))
    assert [(each["question"], each["right"]) for each in records[2:]] == [
        ("=Third?", True),
        ("Fourth?", True),
        ("Fifth?", None),
    ]
    expect(turn(page, "Third?").locator(".is-won")).to_have_text("Counts as right")
    button(turn(page, "Fourth?"), "Trace").click()
    expect(page.locator("div.trace")).to_contain_text("Fourth?")
    submit(page, "The right answer", "Yes, since May")
    expect(turn(page, "Fourth?").locator(".is-lost")).to_have_text("Was wrong")
    button(page, "New stream").click()
    expect(page.locator("#exported-stream")).to_be_hidden()


def test_a_question_of_a_stream_is_answered_in_play(open_page, tmp_path):
    page = open_page()
    own_stream(page, tmp_path / "q.csv", ["Only one?,"])
    visit(page, "episodes")
    page.locator(".library tr", has_text="Only one?").get_by_role("link", name="Open in Play").click()
    submit(page, "Your advice", "Yes, just the one")
    expect(page.locator(".outcome")).to_contain_text("Won")
    visit(page, "ask")
    expect(page.locator(".stream-state")).to_have_text("Finished")


def test_a_hanging_server_shows_as_waiting_is_cancelled_and_a_failure_stays_on_show(open_page, mock):
    page = open_page()
    unfold(page, "Model and sampling")
    page.get_by_role("textbox", name=re.compile("^Base model")).fill("m")
    page.get_by_role("textbox", name=re.compile("^Endpoint")).fill(mock.url)
    mock.replies += [None, refuses(404, "no model m here"), says("Thought: Hm.\nAction: look")]
    button(page, "Step").click()
    expect(page.locator(".server-wait")).to_contain_text(f"Waiting for {mock.url}")
    until(lambda: mock.requests)  # A request that is cancelled before it arrives would leave its reply to the next.
    button(page, "Pause").click()
    expect(page.locator(".server-wait")).to_have_count(0)
    button(page, "Run").click()
    expect(page.locator(".card.lost", has_text="no model m here")).to_be_visible()
    button(page, "Step").click()
    expect(page.locator(".step .action")).to_have_text(["look"])
    expect(page.locator(".card.lost")).to_have_count(0)


def test_a_late_reply_does_not_overwrite_what_was_typed(open_page):
    page = open_page()
    page.add_init_script(SLOW_REPLIES)
    page.reload()
    unfold(page, "Settings: ")
    type_action(scripted(page), "look")
    page.evaluate("window.held = true")
    submit(page, "Your action", "inventory")  # Its reply empties the box.
    page.wait_for_timeout(500)
    page.get_by_label("Your action").fill("typed since")
    page.evaluate("window.held = false")
    expect(page.locator(".step")).to_have_count(2)
    page.wait_for_timeout(1000)
    assert page.get_by_label("Your action").input_value() == "typed since"


def test_a_late_reply_does_not_overwrite_a_newer_one(open_page):
    page, held = open_page(), []
    visit(page, "memory")
    unfold(page, "Make or delete a bank")
    submit(page, "Name of a new bank", "late")
    expect(field(page, "Bank")).to_have_value("late")
    field(page, "Scope").fill("home")
    field(page, "Scope").press("Enter")
    rows = page.locator(".bank tr[data-pick]")
    for count, lesson in enumerate(("Tea is hot.", "Ice is cold."), 1):
        submit(page, "New lesson", lesson)
        expect(rows).to_have_count(count)
    button(page, "Delete").click()
    expect(rows).to_have_count(1)
    button(page, "Undo delete").click()
    expect(rows).to_have_count(2)

    def hold_the_click(route):
        return held.append(route) if "entry:1" in route.request.post_data else route.fallback()

    page.route("**/queue/join*", hold_the_click)
    rows.filter(has_text="Tea").click()
    submit(page, "New lesson", "Jam is sweet.")
    expect(field(page, "What the agent reads")).to_have_value("Jam is sweet.")
    held[0].continue_()
    page.wait_for_timeout(2000)
    assert field(page, "What the agent reads").input_value() == "Jam is sweet."
    assert "Lesson 3" in page.locator(".entry").text_content()


def test_checking_one_step_keeps_the_others_and_what_was_typed(open_page):
    page = scripted(open_page())
    slide(page, "Questions it may ask", 0)
    button(page, "Run").click()
    expect(page.locator(".outcome")).to_be_visible()
    steps = page.locator(".step").count()
    link(page, "Under the microscope").click()
    expect(page.locator("#examined .step")).to_have_count(steps)  # Opening an episode fills the form.
    field(page, "Memory: one entry on each line").fill("typed")
    open_tool(page, "Credit check")
    field(page, "Step limit").fill("33")
    page.locator("#examined [data-pick='1']").click()
    expect(field(page, "Step")).to_have_value(re.compile("^2"))
    choose(page, "Check", "This step")
    button(page, "Check the credit").click()
    expect(page.locator("#checked")).to_contain_text("within 33 steps")
    open_tool(page, "Inside a step")
    page.get_by_label("Advantage", exact=True).click()
    expect(page.locator("#tokens").get_by_text("not checked")).to_have_count(steps - 1)
    open_tool(page, "Credit check")
    choose(page, "Check", "Every step")
    button(page, "Check the credit").click()
    expect(page.locator("#checked .verdict")).to_have_count(steps)
    choose(page, "Check", "This step")
    field(page, "Rollouts from each point").fill("8")
    button(page, "Check the credit").click()
    expect(page.locator("#checked")).to_contain_text("checked again: 8 rollouts")
    expect(page.locator("#checked .verdict")).to_have_count(steps)
    page.get_by_role("tab", name="Fork", exact=True).click()
    page.wait_for_timeout(1000)
    assert field(page, "Memory: one entry on each line").input_value() == "typed"


def test_the_heat_map_is_legible_and_the_recordings_rollouts_export(open_page):
    page = open_page()
    visit(page, "runs")
    expect(page.locator(".result .verdict")).to_contain_text("It learnt.")
    expect(page.locator("#behaviour .rollout").first).to_be_visible()
    unfold(page, "Inside an update")
    labels = page.locator("#group-chart .heatmap-label text")
    expect(labels.first).to_be_attached()
    assert all(re.fullmatch(r"[-+−]\d\.\d\d", text) for text in labels.all_text_contents())
    expect(labels.first).to_have_css("font-size", "11px")
    unfold(page, "Export, rename or delete")
    choose(page, "What to export", "Rollouts, as JSON lines")
    button(page, "Export the run").click()
    with page.expect_download() as download:
        page.locator("#exported a[download]").click()
    assert json.loads(download.value.path().read_text().splitlines()[0])["advantages"]
