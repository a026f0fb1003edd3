"""The Train tab, in Chromium."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from agents.training.process import run_training
from playground.ui.labels import run_label
from playground.workspace import Workspace
from playground.workspace.jobs import launch_run
from tests.browsing import (
    App,
    button,
    choose,
    field,
    traces,
    type_action,
    unfold,
    visit,
    wait_for_points,
)
from tests.test_sweeps import SMALL

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("app") / ".my workspace")
    yield app
    app.kill()
    for run in Workspace(app.home).jobs.active():
        run.request_stop()


def test_a_run_fills_its_plots_and_its_adapter_plays(app, open_page):
    page = open_page()
    visit(page, "runs")
    unfold(page, "Details")
    for label, value in (("Seed", 4), ("Iterations", 2), ("Tasks in an iteration", 2)):
        field(page, label).fill(str(value))
    page.get_by_label("Other settings").fill("eval.episodes=4\neval.every=0")
    expect(page.locator(".command")).to_contain_text("--set tasks=2 --set eval.episodes=4 --set eval.every=0")
    button(page, "Start training").dblclick()
    expect(page.locator(".state")).to_have_text("Running")
    page.close()
    app.kill()  # The run depends on neither the page nor the server that started it.
    app.start()

    page = open_page()
    visit(page, "runs")
    wait_for_points(page, "reward-chart", "evaluation", 2)
    expect(page.locator(".state")).to_have_text("Finished")
    (run,) = Workspace(app.home).jobs.runs()
    assert run.settings.quantization == "nf4"
    assert traces(page, "reward-chart")["mean reward of the rollouts"] == [row["reward"] for row in run.metrics()]
    expect(page.locator("#behaviour .rollout h3")).to_have_text([re.compile("Before"), re.compile("After")])
    assert page.evaluate("document.querySelector('#reward-chart .js-plotly-plot').data[1].x") == [0, 2]
    unfold(page, "Inside an update")
    assert sum(map(len, traces(page, "advantage-chart").values())) == 2 * 2 * run.settings.loop.rollouts

    button(page, "Load adapter into Play").click()
    expect(page.locator("#play-settings > button")).to_contain_text(
        re.compile(f"home 4.*{re.escape(run.name)}/00002, 4-bit")
    )
    button(page, "Step").click()
    expect(page.locator(".step .actor")).to_have_text(["model"])


def test_a_live_run_keeps_a_zoom_and_is_overlaid_stopped_and_exported(app, open_page, quick):
    jobs = Workspace(app.home).jobs
    run_training(earlier := jobs.create(quick("seed=1")))
    launch_run(run := jobs.create(quick("iterations=999")))
    page = open_page()
    visit(page, "runs")
    plot = "document.querySelector('#reward-chart .js-plotly-plot')"
    page.wait_for_function(f"{plot}?.data?.[0].y.length > 0", timeout=120_000)
    button(page, "Stop").click()  # This model's chart is redrawn too often for a drag.
    expect(page.locator(".state")).to_have_text("Stopped")
    wait_for_points(page, "reward-chart", "mean reward", len(run.metrics()))
    page.wait_for_timeout(3000)
    page.evaluate(f"void (window.drawn = {plot}.data)")
    page.wait_for_timeout(4000)
    assert page.evaluate(f"window.drawn === {plot}.data")  # With no new data, it was not drawn again.

    area = page.locator("#reward-chart .nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 5, area["y"] + area["height"] / 2)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 4, area["y"] + area["height"] / 2, steps=5)
    page.mouse.up()
    page.wait_for_function(f"{plot}.layout.xaxis.range[1] < 500")
    button(page, "Resume").click()
    unfold(page, "Details")
    field(page, "Other settings").press_sequentially("seed=12", delay=300)
    points = page.evaluate(f"{plot}.data[0].y.length")
    page.wait_for_function(f"{plot}?.data?.[0].y.length > {points + 3}", timeout=120_000)
    page.wait_for_function(f"{plot}?.layout?.xaxis.range[1] < 500", timeout=5000)
    expect(field(page, "Other settings")).to_be_focused()
    expect(field(page, "Other settings")).to_have_value("seed=12")

    button(page, "Stop").click()
    expect(page.locator(".state")).to_have_text("Stopped")
    unfold(page, "Diagnostics")
    choose(page, "Overlay other runs", run_label(earlier))
    wait_for_points(page, "reward-chart", earlier.name, 3)
    page.keyboard.press("Escape")

    unfold(page, "Inside an update")
    choose(page, "Iteration", "2")
    heat = "document.querySelector('#group-chart .js-plotly-plot')?.data?.[2].z.map(row => row.filter(z => z !== null))"
    shown = max(run.groups(2), key=lambda group: len(set(group.scores)) > 1).advantages
    page.wait_for_function(f"shown => JSON.stringify({heat}) == JSON.stringify(shown)", arg=shown)

    unfold(page, "Export, rename or delete")
    button(page, "Export the run").click()
    with page.expect_download() as download:
        page.locator("#exported a[download]").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.read("adapter_model.safetensors") == (run.adapter() / "adapter_model.safetensors").read_bytes()
    assert page.request.get(f"http://127.0.0.1:{app.port}/gradio_api/file={run.folder}/settings.json").status == 403


def test_a_check_gives_a_verdict_and_your_own_play_is_offered(open_page, taught):
    page = open_page()
    type_action(page, "go to fridge 1")
    visit(page, "runs")
    unfold(page, "Details")
    field(page, "Other settings").fill(f"adapter={taught.adapter()}\nwhere.room=bedroom\nwhere.kind=light")
    button(page, "Will this learn?").click()
    expect(page.locator("#preflight .card", has_text=re.compile("Yes.*Groups with a signal"))).to_be_visible()
    choose(page, "Preset", "own-play")
    page.get_by_label(re.compile("1 of 1 moves")).check()
    expect(page.locator(".command")).to_contain_text(re.compile(r"warm-start --preset own-play.* --episodes \d"))


def test_a_sweep_is_started_read_exported_and_deleted(open_page, tiny):
    page = open_page()
    visit(page, "sweeps")
    page.get_by_label("What to vary").fill("credit=loop,measured")
    field(page, "Seeds").fill("1")
    field(page, "Settings for all").fill("\n".join([f"model={tiny}", *SMALL]))
    button(page, "Start the sweep").click()
    expect(page.locator("#sweep-progress .state")).to_have_text("Finished", timeout=240_000)
    expect(page.locator("#sweep-table")).to_contain_text("measured against loop, after training: cannot tell")
    assert {"loop", "measured"} <= traces(page, "sweep-chart").keys()
    field(page, "Labels of the variants").fill("<b>Plain</b>; Ours")
    button(page, "Set the labels").click()
    expect(page.locator("#sweep-table")).to_contain_text("Ours against <b>Plain</b>, after training")
    field(page, "Seeds in all").fill("2")
    button(page, "Add seeds").click()
    expect(page.locator("#sweep-progress")).to_contain_text("Finished 4 of 4 runs", timeout=240_000)
    choose(page, "Form of an export", "A row for each seed, as CSV")
    button(page, "Export the sweep").click()
    expect(page.locator("#exported-sweep")).to_contain_text("by-seed")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete").click()
    expect(page.locator("#sweep-progress")).to_contain_text("A sweep trains each variant")
