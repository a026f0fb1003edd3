"""The app as a person uses it: in Chromium, with the real model and the starter adapter."""

import json
import re

import pytest
from playwright.sync_api import expect

from agents.worlds import task_source
from playground.workspace import Workspace
from tests.browsing import (
    App,
    button,
    choose,
    field,
    slide,
    submit,
    traces,
    type_action,
    unfold,
    upload,
    visit,
    wait_for_points,
)
from tests.helpers import hiding_place, open_world

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app") / ".my workspace")
    yield app
    app.kill()


def fix_seed(page, seed):
    unfold(page, "Model and sampling")
    page.get_by_placeholder("A new one for each episode").fill(str(seed))


def test_the_model_plays_a_generated_task(open_page):
    page = open_page()
    slide(page, "Questions it may ask", 0)
    field(page, "Use memory").uncheck()  # Or it would remember this home, and have no need to ask in later tests.
    fix_seed(page, 1)
    button(page, "Step").click()
    expect(page.locator(".step .actor")).to_have_text(["model"])
    expect(page.locator("#play-settings > button")).to_contain_text("SmolLM2-135M-Instruct with starter")
    page.get_by_label("Room", exact=True).click()  # Opening a list and leaving it picks no new task.
    page.locator(".opening").click()
    page.wait_for_timeout(1000)
    page.locator(".commands").get_by_text("inventory").click()
    expect(page.locator(".step .actor")).to_have_text(["model", "you"])
    button(page, "Run").click()
    expect(page.locator(".outcome")).to_contain_text("Won")
    expect(page.locator(".step .returns").last).to_have_text("return 1.00 → reweighted 1.50")
    unfold(page, "Credit: the chart")
    wait_for_points(page, "credit-chart", "reweighted return", page.locator(".step").count())
    chart = traces(page, "credit-chart")
    assert (chart["plain return"][-1], chart["reweighted return"][-1]) == (1, 1.5)
    button(page, "Reset").click()
    expect(page.locator(".step")).to_have_count(0)


def test_pause_holds_an_episode_and_another_tab_is_unaffected(open_page):
    page, other = open_page(), open_page()
    choose(page, "Adapter", "None (untuned)")  # It does not win before it can be paused.
    slide(page, "Questions it may ask", 0)
    button(page, "Run").click()
    expect(page.locator(".step").nth(1)).to_be_attached()
    button(page, "Pause").click()
    expect(button(page, "Run")).to_be_enabled()
    type_action(other, "look")
    page.wait_for_timeout(3000)
    steps = page.locator(".step").count()
    page.wait_for_timeout(3000)
    assert page.locator(".step").count() == steps < 50
    assert other.locator(".step").count() == 1


def test_the_model_plays_an_official_game(open_page, games):
    page = open_page()
    page.get_by_label("Official ALFWorld").click()
    submit(page, "Folder or archive of its files", "/no/such/folder")
    expect(page.locator(".toast-body", has_text="/no/such/folder does not exist")).to_be_visible()
    submit(page, "Folder or archive of its files", str(games["put_in_on"]))
    expect(page.locator(".heading").first).to_contain_text("train/look_at_obj_in_light")
    page.get_by_label("Game", exact=True).fill("")
    page.keyboard.type("valid_seen/pick_heat")
    page.get_by_role("option", name="valid_seen/pick_heat").first.click()
    expect(page.locator(".heading").first).to_contain_text("valid_seen/pick_heat")
    slide(page, "Questions it may ask", 0)
    button(page, "Step").click()
    expect(page.locator(".step .observation")).to_contain_text("You arrive at loc")
    page.get_by_label("Official WebShop").click()
    expect(page.locator(".benchmark").filter(visible=True)).to_contain_text("WebShop")
    folder = page.get_by_label("Folder or archive").filter(visible=True)
    expect(folder).to_have_value("")  # ALFWorld's folder is not WebShop's.
    page.get_by_label("Official ALFWorld").click()
    expect(folder).to_have_value(str(games["put_in_on"]))
    visit(page, "compare")
    choose(page, "Tasks of", "Official ALFWorld")
    expect(folder).to_have_value(str(games["put_in_on"]))

    submit(page, "Folder or archive of its files", "")  # That forgets it.
    for world in ("WebShop", "ALFWorld"):
        choose(page, "Tasks of", f"Official {world}")
        expect(page.locator(".benchmark").filter(visible=True)).to_contain_text(world)
    assert folder.input_value() == ""


def test_a_person_shops_by_clicking(open_page):
    goal = task_source("shop").open("test0").goal
    page = open_page()
    field(page, "Use memory").uncheck()
    page.get_by_label("Generated shop").click()
    submit(page, "Search the shop", f"{goal.product.title} {goal.product.description}")
    page.locator(f"[data-pick='click[{goal.product.asin.lower()}]']").click()
    page.locator(".chip").get_by_text(goal.options[0][1], exact=True).click()
    expect(page.locator(".chip[aria-pressed=true]")).to_have_text(goal.options[0][1])
    button(page, "Buy Now").click()
    expect(page.locator(".part")).to_have_text(["type100%", "attributes100%", "options50%", "price100%"])
    expect(page.locator(".step mark")).to_have_text(["Results", "New item", "New option", "Bought"])


def test_credit_shows_live_and_follows_the_sliders(open_page):
    page = open_page()
    odd = "<think><script>x</script> click[Buy Now] $20 to $30 {{a}} ${b}"
    for action in (odd, "go to fridge 1", "open fridge 1"):
        type_action(page, action)
    assert page.locator(".step .action").first.text_content() == odd
    expect(page.locator(".step mark")).to_have_text(["Nothing happens", "You open"])
    expect(page.locator(".step .weight")).to_have_text(["0.50", "1.00", "1.50"])
    expect(page.locator(".step .window").last).to_have_text("−0+")
    expect(page.locator(".tile.here:has(svg.open) b")).to_have_text("fridge 1")
    unfold(page, "Credit: the chart")
    colour = page.locator(".step").last.evaluate("step => getComputedStyle(step).backgroundColor")
    slide(page, "λ strength", 0.8)
    slide(page, "K window", 2)
    expect(page.locator(".step .weight")).to_have_text(["0.20", "0.76", "1.80"])
    expect(page.locator(".step").last).not_to_have_css("background-color", colour)
    page.wait_for_function("document.querySelector('#credit-chart .js-plotly-plot')?.data?.at(-1).y[1] == -0.3")


def test_advice_becomes_a_lesson_that_outlives_the_app(app, open_page):
    place = hiding_place(open_world())
    advice = f"my housemate is forever leaving that by the {place.split()[0]}"
    page = open_page()
    fix_seed(page, 0)
    for seed in range(30):  # The agent asks of its own accord, on about one first step in four.
        page.get_by_placeholder("A new one for each episode").fill(str(seed))
        button(page, "Reset").click()
        expect(page.locator(".heading").first).to_contain_text(f"seed {seed} · step 0")
        button(page, "Step").click()
        expect(page.locator(".transcript .card")).to_have_count(1)
        if page.locator(".transcript .advice").count():
            break
    page.reload()
    expect(page.locator("#answer-box")).to_contain_text("The agent asks you: where is")
    page.get_by_label("Your advice").fill(advice)
    button(page, "Answer").click()
    expect(page.locator(".lesson")).to_contain_text(place)
    expect(page.locator(".transcript .advice")).to_contain_text("Lesson stored")
    lesson = page.locator(".lesson").text_content()
    page.close()

    app.kill()
    app.start()
    page = open_page()
    expect(page.locator(".recalled")).to_contain_text(lesson)
    button(page, "Step").click()
    expect(page.locator(".step .action")).to_have_text(f"go to {place}")
    visit(page, "memory")
    page.locator(".bank tr", has_text=lesson).click()
    expect(page.locator(".entry")).to_contain_text(
        f"Came from (1)where is the {open_world().scene.goal.thing}? {advice}"
    )
    expect(page.locator(".entry")).to_contain_text("Retrieved by (1)")


def test_the_model_answers_a_stream_and_its_request_waits_in_the_inbox_across_a_restart(app, open_page):
    page = open_page()
    visit(page, "ask")
    field(page, "At most").fill("8")
    button(page, "New stream").click()
    expect(page.locator(".stream-state")).to_have_text("Paused")
    button(page, "Run").click()
    expect(page.locator(".stream-state")).to_have_text("Waiting for you")
    page.close()

    app.kill()
    app.start()
    page = open_page()
    expect(page.locator("#waiting")).to_contain_text("1 waiting")
    visit(page, "inbox")
    expect(page.locator(".why").filter(visible=True)).to_have_text(re.compile(r"Probability of .+: \d+%"))
    expect(page.locator(".seen").filter(visible=True)).to_contain_text("Product: ")
    odd = "No, <b>not</b> for $20 to $30"
    submit(page, "Your answer", odd)
    expect(page.locator("#waiting")).to_have_count(0)

    visit(page, "ask")
    choose(page, "Questions on show", "Stream 1: Generated support, test/tents-0")
    button(page.locator(".said.advised"), "Trace").click()
    expect(page.locator(".call.SeekAdvice")).to_contain_text(odd)
    expect(page.locator(".call.ClearContext")).to_contain_text("tokens dropped")
    button(page, "Run").click()
    state, request = page.locator(".stream-state"), page.locator(".answer-box h3").filter(visible=True)
    while expect(request.or_(state.filter(has_text="Finished")).first).to_be_visible() or request.count():
        asked = request.text_content()
        button(page, "Let the expert answer").click()
        expect(request.filter(has_text=asked)).to_have_count(0)
    wait_for_points(page, "stream-chart", "never ask", 8)
    wait_for_points(page, "stream-chart", "nearest-neighbour rule", 8)
    total = traces(page, "stream-chart")["total score"][-1]
    assert float(page.locator(".scores b").last.text_content()) == pytest.approx(total, abs=1e-3)


def test_own_questions_are_uploaded_marked_and_exported(open_page, tmp_path):
    (tmp_path / "q.csv").write_text("Question;SKU\nIs the colour red?;007\n")
    page = open_page()
    visit(page, "ask")
    choose(page, "Questions", "Your own questions")
    page.locator("#own-questions input[type=file]").set_input_files(tmp_path / "q.csv")
    expect(page.locator("#own-questions .filename")).to_be_visible()
    upload(page, "Add a product table", tmp_path / "p.csv", "SKU;Name;colour\n007;Mug;red\n")
    unfold(page, "Options for a new stream")
    field(page, "May ask").uncheck()
    button(page, "New stream").click()
    expect(field(page, "Questions on show")).to_have_value(re.compile("q.csv$"))
    expect(page.locator("#ask-page .heading")).to_contain_text("0 of 1 answered")
    button(page, "Step").click()
    expect(page.locator(".call.GetQuestion")).to_contain_text("Product: Mug; colour: red")
    button(page, "Volunteer advice").click()
    submit(page, "Your advice on", "Yes, all of our mugs are red")
    expect(page.locator(".call.Volunteered")).to_be_visible()
    button(page, "Run").click()
    expect(page.locator("#chat .follow-up > button")).to_contain_text(["Mark right", "Mark wrong"])
    expect(page.locator("#chat :is(.is-won, .is-lost)")).to_have_count(0)
    button(page, "Mark right").click()
    expect(page.locator(".scores")).to_contain_text("1.000 total score")
    button(page, "Export predictions").click()
    with page.expect_download() as download:
        page.locator("a[download='questions.jsonl']").click()
    assert json.loads(download.value.path().read_text())["short_answer"] == "yes"


def test_a_bank_is_made_filled_searched_changed_mapped_and_deleted(app, open_page, tmp_path):
    (tmp_path / "lessons.csv").write_text("scope,lesson\nshop,Refunds take a week.\nshop,Tents need pegs.\n")
    page = open_page()
    visit(page, "memory")
    expect(field(page, "Bank")).not_to_have_value("")
    submit(page, "Bank", "My no")  # Typing in the list only searches it.
    unfold(page, "Make or delete a bank")
    submit(page, "Name of a new bank", "My notes")
    expect(field(page, "Bank")).to_have_value("My notes")
    assert "My no" not in Workspace(app.home).bank_names()
    with page.expect_file_chooser() as chooser:
        button(page, "Import").click()
    chooser.value.set_files(tmp_path / "lessons.csv")
    rows = page.locator(".bank tr[data-pick]")
    expect(rows).to_have_count(2)
    choose(page, "Scope", "shop")
    submit(page, "New lesson", "<i>Kettles</i> scale up.")
    expect(rows.first).to_contain_text("<i>Kettles</i> scale up.")
    submit(page, "Search", "when do I get my money back?")
    expect(rows.first).to_have_text(re.compile(r"^0\.\d\dlessonRefunds"))
    rows.first.click()
    expect(field(page, "What the agent reads")).to_have_value("Refunds take a week.")
    field(page, "What the agent reads").fill("Refunds take a day.")
    button(page, "Save").click()
    expect(rows.first).to_contain_text("a day")
    button(page, "Switch off").click()
    expect(rows).to_have_count(2)
    button(page, "Draw the map").click()
    wait_for_points(page, "memory-map", "not retrieved", 1)
    button(page, "Delete").click()
    expect(page.locator(".entry")).to_be_hidden()
    button(page, "Export").click()
    with page.expect_download() as download:
        page.locator("a[download='My notes.jsonl']").click()
    assert len(download.value.path().read_text().splitlines()) == 2
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete this bank").click()
    expect(field(page, "Bank")).to_have_value("default")
    assert not (app.home / "memory" / "My notes").exists()


def test_the_question_and_the_answer_of_advice_are_edited_apart(app, open_page):
    bank = Workspace(app.home).bank("Edited")
    advice = bank.store_advice("shop/answers", "task", "Is shipping free?", "Yes, on all orders.", "person")
    bank.store_lesson("shop", "task", "Shipping is free.", "Shipping is free.", advice)
    page = open_page()
    visit(page, "memory")
    choose(page, "Bank", "Edited")
    rows, editor = page.locator(".bank tr[data-pick]"), page.locator(".side:has(.entry)")
    expect(rows.last).to_contain_text("Is shipping free?")
    rows.last.click()
    expect(field(editor, "Answer")).to_have_value("Yes, on all orders.")
    field(editor, "Question").fill("Is UK shipping free?")
    field(editor, "Answer").fill("Over £50? Yes.")
    button(page, "Save").click()
    expect(rows).to_have_text([re.compile("Shipping is free.shopreplaced"), re.compile(r"UK shipping free\? Over")])
    entry = bank.entries.get(advice)[advice]
    assert (entry.question, entry.current_answer) == ("Is UK shipping free?", "Over £50? Yes.")
    rows.first.click()
    expect(field(editor, "What the agent reads")).to_have_value("Shipping is free.")
    expect(field(editor, "Question")).to_be_hidden()
    expect(editor).to_contain_text("(edited since)")


def test_more_tabs_than_the_browser_has_connections(open_page):
    pages = [open_page(settings=False) for _ in range(7)]
    for page in (pages[0], pages[-1]):
        type_action(page, "look")
    assert [page.locator(".step").count() for page in pages] == [1, 0, 0, 0, 0, 0, 1]


def test_run_plays_a_stay_in_which_later_tasks_recall_earlier_ones(open_page):
    page = open_page()
    choose(page, "Player", "Scripted expert")
    choose(page, "Size", "medium")  # No other test has been in this room.
    slide(page, "Questions it may ask", 0)
    expect(page.locator(".recalled")).to_have_count(0)
    field(page, "Run goes on from task to task, with one memory").check()
    button(page, "Run").click()
    expect(page.locator(".recalled").first).to_contain_text("Look for the")
    button(page, "Pause").click()
    expect(button(page, "Run")).to_be_enabled()
    paused_at = field(page, "Task number").input_value()
    assert int(paused_at) > 0
    button(page, "Run").click()
    expect(field(page, "Task number")).not_to_have_value(paused_at)
    button(page, "Pause").click()
