"""The Microscope, Episodes and Compare tabs, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from agents.microscope import read_transcripts
from agents.training.process import run_training
from playground.workspace import Workspace
from tests.browsing import (
    App,
    button,
    choose,
    field,
    link,
    open_tool,
    slide,
    submit,
    traces,
    type_action,
    unfold,
    visit,
    wait_for_points,
)
from tests.helpers import hiding_place, open_world

pytestmark = [pytest.mark.browser, pytest.mark.model]
NOISY = "Noisy scripted expert"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app"))
    yield app
    app.kill()


def inspect(page, tool):
    link(page, "Under the microscope").click()
    expect(page.locator("#examined .step").first).to_be_visible()
    open_tool(page, tool)


def play_to_the_end(page):
    button(page, "Run").click()
    expect(page.locator(".outcome").first).to_be_visible()


def played(open_page, *actions, player="Model"):
    page = open_page()
    choose(page, "Player", player)
    slide(page, "Questions it may ask", 0)
    field(page, "Use memory").uncheck()
    for action in actions:
        type_action(page, action)
    play_to_the_end(page)
    return page


def click_point(page, selector):
    """Plotly's own layer lies over its points."""
    point = page.locator(selector).first
    point.hover(force=True)
    page.wait_for_timeout(300)
    point.click(force=True)


def test_branches_stand_beside_the_original_and_outlive_a_refresh(open_page):
    page = played(open_page, "look", "inventory")
    steps = page.locator(".step").count()
    inspect(page, "Fork")
    page.locator("#examined [data-pick='1']").press("Enter")
    expect(field(page, "Step")).to_have_value("2. inventory")
    choose(page, "Another action", "go to fridge 1")
    button(page, "Fork").click()
    expect(page.locator(".branch")).to_have_count(2)
    expect(page.locator(".branch .step:first-child .action")).to_have_text(["inventory", "go to fridge 1"])
    expect(page.locator(".branch").last).to_contain_text(re.compile("Won.*model.*weight", re.DOTALL))

    page.reload()
    expect(field(page, "Step")).to_have_value("2. inventory")
    expect(page.locator("#examined .step")).to_have_count(steps)
    field(page, "Memory: one entry on each line").fill("Look for the <b>thing</b> at shelf 1.")
    choose(page, "Who plays on", NOISY)
    button(page, "Fork").click()
    expect(page.locator(".branch")).to_have_count(3)
    page.locator(".branch a").nth(1).click()
    expect(page.locator("#examined .recalled")).to_contain_text("<b>thing</b>")
    expect(page.locator("#examined .step .actor").last).to_have_text("scripted expert")


def test_a_fork_plays_a_block_of_several_lines(open_page):
    page = open_page()
    page.get_by_label("Generated apps").click()
    expect(page.locator(".apps .checks .open").first).to_be_visible()
    type_action(page, "total = 1\nprint(total)")
    inspect(page, "Fork")
    expect(field(page, "Step")).to_have_value("1. total = 1 …")
    field(page, "Another block").fill(block := "for number in (2, 3):\n    print(number * 7)")
    field(page, "Play on to the end").uncheck()
    button(page, "Fork").click()
    expect(page.locator(".branch")).to_have_count(2)
    assert page.locator(".branch .action").last.text_content() == block
    assert page.locator(".branch .output").last.text_content().split() == ["14", "21"]


def test_a_credit_check_is_cancelled_and_then_answers(open_page):
    page = played(open_page, "look", f"go to {hiding_place(open_world())}", player="Scripted expert")
    steps = page.locator(".step").count()
    inspect(page, "Credit check")
    choose(page, "Who plays on", "Starter for games")
    field(page, "Rollouts from each point").fill("1000")
    expect(page.locator(".progress-note .note").filter(visible=True)).to_contain_text(re.compile(r"about \d+ min"))
    button(page, "Check the credit").click()
    expect(page.locator(".progress-note progress")).to_be_visible()
    button(page, "Cancel").filter(visible=True).click()
    expect(page.locator(".progress-note .note").filter(visible=True)).to_contain_text("Cancelled")

    choose(page, "Who plays on", NOISY)
    field(page, "Rollouts from each point").fill("100")
    field(page, "Step limit").fill(str(steps))
    button(page, "Check the credit").click()
    expect(page.locator("#checked .verdict")).to_have_count(steps)
    expect(page.locator("#checked .verdict").nth(1)).to_have_text("helped")
    expect(page.locator("#checked")).to_contain_text("noisy scripted expert")
    chart = traces(page, "check-chart")
    assert sum(len(chart[verdict]) for verdict in ("helped", "hurt", "inconclusive")) == steps
    assert chart["EFCA weight − 1"][-1] == 0.5


def test_the_sliders_weigh_an_episode_alike_on_every_page(open_page):
    page = played(open_page, "dance", player="Scripted expert")
    inspect(page, "Credit check")
    button(page, "Check the credit").click()
    first_credit = page.locator("#checked .verdict + td").first
    expect(first_credit).to_have_text("-0.50")
    visit(page, "play")
    unfold(page, "Credit: the chart")
    page.wait_for_timeout(2000)  # The page and the fold are still being drawn, which can undo a move of the slider.
    slide(page, "λ strength", 0.8)
    expect(page.locator("#transcript .weight").first).to_have_text("0.20")
    weights, id = page.locator("#transcript .weight").all_text_contents(), page.url.rpartition("/")[2]

    inspect(page, "Credit check")
    expect(page.locator("#examined .weight")).to_have_text(weights)
    expect(first_credit).to_have_text("-0.80")
    open_tool(page, "Fork")
    button(page, "Fork").click()
    expect(page.locator(".branch").first.locator(".weight")).to_have_text(weights)
    visit(page, "episodes")
    field(page, "Find").fill(f"#{id}")
    expect(page.locator("#library [data-href]")).to_have_count(1)
    button(page, "Export these as a web page").click()
    with page.expect_download() as download:
        page.locator("#exported-episodes a[download$='html']").click()
    exported = download.value.path().read_text()
    assert re.findall(r'<b class="weight">(.*?)</b>', exported) == weights
    assert re.search(r'<td class="verdict \w+">\w+</td><td>(.*?)</td>', exported)[1] == "-0.80"

    visit(page, "compare")
    choose(page, "Player (A)", "Scripted expert")
    choose(page, "Player (B)", "Random script")
    field(page, "How many").fill("2")
    button(page, "Compare").click()
    expect(page.locator("#pair .branch").first.locator(".weight").last).to_have_text("1.80")


def test_advice_is_followed_to_its_later_use_and_weighed(open_page):
    page = open_page()
    choose(page, "Player", "Scripted expert")
    button(page, "Step").click()
    submit(page, "Your advice", f"It is at {hiding_place(open_world())}.")
    expect(page.locator(".lesson")).to_be_visible()
    play_to_the_end(page)
    other = open_page()
    expect(other.locator(".recalled")).to_be_visible()
    choose(other, "Player", "Scripted expert")
    play_to_the_end(other)

    inspect(page, "Advice")
    expect(page.locator(".call").filter(visible=True).nth(2)).to_contain_text("Look for the")
    expect(page.locator(".call a")).to_have_count(1)
    button(page, "Did it pay?").click()
    expect(page.locator("#payoff tr")).to_have_count(3)
    # Without the lesson, the script asks again, and pays what the advice cost.
    expect(page.locator("#payoff .card")).to_contain_text("A gain of +0.30 (+0.03 to +0.52) against a cost of 0.3")


def test_a_damaged_pattern_file_is_named_and_can_be_dropped(app, open_page):
    (file := app.home / "patterns" / "household.toml").parent.mkdir(exist_ok=True)
    file.write_text("positive = [")
    page = played(open_page, "look")
    expect(page.locator(".card.lost").first).to_contain_text("household.toml is not valid TOML")
    inspect(page, "Patterns")
    expect(page.locator("#survey")).to_contain_text("household.toml is not valid TOML")
    button(page, "Back to its own").click()
    expect(page.locator("#survey")).to_contain_text("Matched")
    assert not file.exists()


def test_inside_a_step(open_page):
    page = played(open_page, "look")
    inspect(page, "Inside a step")
    page.locator("#examined [data-pick='1']").click()
    expect(page.locator("#parts .piece small")).to_have_text(["task", "history"])
    expect(page.locator("#parts .history")).to_contain_text("> look")
    taken = page.locator("#examined .action").nth(1).inner_text()
    expect(page.locator("#alternatives .picked")).to_contain_text(f"{taken} (taken)")
    chances = page.locator("#alternatives meter").evaluate_all("meters => meters.map(meter => meter.value)")
    assert len(chances) > 5 and sum(chances) == pytest.approx(1, abs=1e-3)
    expect(page.locator(".tokens").first.locator(".chosen")).to_have_count(0)
    expect(page.locator(".tokens.picked .chosen").first).to_be_visible()
    expect(page.locator(".tokens.picked .forced").first).to_be_visible()


def test_a_step_and_a_tool_that_are_clicked_in_quick_succession_both_count(open_page):
    page, held = played(open_page, "look", player="Scripted expert"), []
    inspect(page, "Fork")

    def hold_the_click(route):
        return held.append(route) if '"pick"' in route.request.post_data else route.fallback()

    page.route("**/queue/join*", hold_the_click)
    page.locator("#examined [data-pick='1']").click()
    open_tool(page, "Inside a step")
    expect(page.locator("#parts .piece").first).to_be_visible()
    held[0].continue_()
    expect(page.locator("#parts .history")).to_contain_text("> look")
    expect(page).to_have_url(re.compile(r"#/microscope/\d+/1$"))


def test_a_point_on_a_curve_leads_to_a_rollout(app, open_page, quick):
    run_training(run := Workspace(app.home).jobs.create(quick()))
    page = open_page()
    visit(page, "runs")
    wait_for_points(page, "reward-chart", "mean reward", 3)
    click_point(page, "#reward-chart .trace:nth-child(2) .point:first-child")  # The evaluation before training.
    expect(page.locator(".toast-body")).to_contain_text("That point has no groups. These have: 1, 2, 3.")
    assert page.evaluate("scrollY") < 500 and not page.locator("#group-chart").is_visible()
    clicks = []
    page.on("request", lambda request: '"reward-chart"' in (request.post_data or "") and clicks.append(request))
    click_point(page, "#reward-chart .trace:first-child .point:last-child")
    expect(field(page, "Iteration")).to_have_value("3")
    groups = run.groups(3)
    group = max(groups, key=lambda group: len(set(group.scores)) > 1)
    expect(field(page, "Group")).to_have_value(re.compile(f"^{groups.index(group) + 1}. {group.goal}"))
    expect(page.locator("#group-chart")).to_be_in_viewport(ratio=0.9)
    page.wait_for_timeout(1000)
    assert len(clicks) == 1
    click_point(page, "#group-chart .scatterlayer .point:nth-child(2)")
    expect(page.locator("#examined .action")).to_have_text(group.actions[1])
    page.get_by_role("tab", name="Inside a step").click()
    page.get_by_label("Advantage", exact=True).check()
    expect(page.locator(".tokens.picked .chosen small").first).to_have_text(f"{group.advantages[1][0]:+z.2f}")
    page.get_by_role("tab", name="Fork").click()
    button(page, "Fork").click()
    expect(page.locator(".branch")).to_have_count(2)
    visit(page, "runs")
    button(page, re.compile("^Rollout 3")).click()
    expect(page.locator(".heading").filter(visible=True)).to_contain_text("rollout 3 of group")


def test_two_agents_are_compared(open_page):
    page = open_page()
    visit(page, "compare")
    choose(page, "Player (B)", "Random script")
    field(page, "Filters").fill("kind=place,heat")
    field(page, "How many").fill("8")
    button(page, "Compare").click()
    expect(page.locator("#compared")).to_contain_text(re.compile(r"A wins more.*heat\d of 4.*loops", re.DOTALL))
    expect(page.locator("#compared")).to_contain_text(
        "Generated household · kind=place,heat · 8 test tasks · at most 30"
    )
    address = page.url
    field(page, "Filters").fill("kind=nothing")
    button(page, "Compare").click()
    expect(page.locator("#compared .lost")).to_contain_text("nothing")
    expect(page.locator("#compared table")).to_have_count(0)  # The earlier result does not stay under the error.
    page.reload()
    expect(field(page, "Filters")).to_have_value("kind=nothing")

    visit(page := open_page(new_client=True), "compare")
    expect(page).to_have_url(address)
    expect(page.locator("#pair .branch > p > b")).to_have_text([re.compile("Won"), re.compile("Lost")])
    page.locator("#pair .link").last.click()
    expect(page.locator("#examined .actor").first).to_have_text("random script")


def test_a_transcript_is_imported_found_and_exported(open_page, browser, tmp_path):
    log = tmp_path / "elsewhere.txt"
    log.write_text("Your task is to: <script>x</script> $20 ${a}\n> jump\nNothing happens.\n> take\nYou pick up it.")
    page = played(open_page, player="Scripted expert")
    visit(page, "episodes")
    expect(page.locator("#library tr").nth(1)).to_contain_text("Won")
    with page.expect_file_chooser() as chooser:
        button(page, "Import a transcript").click()
    chooser.value.set_files(log)
    expect(page.locator("#library [data-href]")).to_have_text([re.compile(r"<script>x</script> \$20 \$\{a\}")])
    files = {}
    for kind, suffix in (("JSON lines", "jsonl"), ("a web page", "html")):
        button(page, f"Export these as {kind}").click()
        with page.expect_download() as download:
            page.locator(f"#exported-episodes a[download$='{suffix}']").click()
        download.value.save_as(files.setdefault(suffix, tmp_path / f"exported.{suffix}"))
    assert read_transcripts(files["jsonl"]) == read_transcripts(log)
    page.locator("#library [data-href]").click()
    expect(page.locator("#examined .weight")).to_have_text(["0.50", "1.50"])
    expect(button(page, "Fork")).to_be_disabled()

    with browser.new_context(offline=True) as offline:
        alone = offline.new_page()
        alone.goto(files["html"].as_uri())
        expect(alone.locator("h2")).to_have_text("<script>x</script> $20 ${a}")
        expect(alone.locator(".barlayer .point")).to_have_count(4)


def test_edited_patterns_show_what_they_match_and_recolour_the_episode(open_page):
    page = played(open_page, "inventory", player="Scripted expert")
    inspect(page, "Patterns")
    matched, unmatched = page.locator("#survey .pair > div").first, page.locator("#survey .pair > div").last
    expect(unmatched).to_contain_text("You are not carrying")
    field(page, "Failure, −1").fill("not (carrying")
    expect(page.locator("#survey")).to_contain_text("not a regular expression")
    field(page, "Failure, −1").fill("not carrying")
    expect(matched.locator(".picked").first).to_contain_text("−1, was 0You are not carrying")
    expect(page.locator("#examined .weight").first).to_have_text("1.00")
    button(page, "Save for this world").click()
    expect(page.locator("#examined .weight").first).to_have_text("0.50")
    button(page, "Back to its own").click()
    expect(page.locator("#examined .weight").first).to_have_text("1.00")
    expect(field(page, "Failure, −1")).to_have_value(re.compile("^Nothing happens"))
