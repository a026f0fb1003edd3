"""Starts the app, and works its controls."""

import subprocess
import sys

from playwright.sync_api import expect

from tests.helpers import free_port

expect.set_options(timeout=120_000)


class App:
    def __init__(self, home, *options):
        self.options = options
        self.home = home
        self.port = free_port()
        self.start()

    def start(self):
        command = [sys.executable, "-m", "playground", "--no-browser", "--port", str(self.port), "--home", self.home]
        command += self.options
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        host = self.options[self.options.index("--host") + 1] if "--host" in self.options else "127.0.0.1"
        assert f"{host}:{self.port}" in self.process.stdout.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    """Play and Ask have controls of the same names."""
    return page.get_by_label(label, exact=True).filter(visible=True)


def slide(page, label, value):
    page.get_by_label(f"number input for {label}").filter(visible=True).fill(str(value))


def choose(page, label, option):
    field(page, label).click()
    wanted = page.get_by_role("option", name=option, exact=True)
    expect(wanted).to_have_count(1)  # The list of another dropdown may still be fading out.
    wanted.click()


def wait_for_mounting(page):
    """Gradio mounts a tab's or a fold's controls when it is first opened, and sets their values again two frames later.

    A person sees nothing to type into until then. Playwright does, and on a busy machine its text would be wiped.
    """
    page.evaluate("async () => { for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); }")


def visit(page, name):
    """By the bar at the top: the place, and then its page."""
    if not (link := page.locator(f"#top-bar [data-page={name}]")).is_visible():
        page.locator(f"#top-bar .places [data-pages~={name}]").click()
        expect(link).to_be_visible()
    if not link.get_attribute("aria-current"):
        link.click()
    expect(page.locator(f"#{name}-page")).to_be_visible()
    wait_for_mounting(page)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def unfold(page, title):
    fold = page.locator("button.label-wrap", has_text=title).filter(visible=True)
    if "open" not in fold.get_attribute("class").split():
        fold.click()
        wait_for_mounting(page)


def open_tool(page, name):
    page.get_by_role("tab", name=name, exact=True).click()
    wait_for_mounting(page)


def submit(page, label, text):
    box = page.get_by_label(label).filter(visible=True)
    box.fill(text)
    box.press("Enter")


def turn(page, question):
    """Return a question of the Ask page's chat, together with its answer."""
    return page.locator("#chat .turn").filter(has=page.locator(".customer", has_text=question))


def upload(page, label, file, text):
    """Add a file to the memory bank that the Ask page shows."""
    file.write_text(text)
    with page.expect_file_chooser() as chooser:
        button(page, label).click()
    chooser.value.set_files(file)
    expect(page.locator("#knowledge")).to_contain_text(file.name)


def type_action(page, text):
    steps = page.locator(".step").count()
    submit(page, "Your action", text)
    expect(page.locator(".step")).to_have_count(steps + 1)


def traces(page, chart):
    """The data of a Plotly chart as drawn, by trace name."""
    page.wait_for_function(f"document.querySelector('#{chart} .js-plotly-plot')?.data")
    data = page.evaluate(f"document.querySelector('#{chart} .js-plotly-plot').data.map(t => [t.name, t.y])")
    return dict(data)


def wait_for_points(page, chart, trace, count):
    plot = f"document.querySelector('#{chart} .js-plotly-plot')"
    page.wait_for_function(
        f"{plot}?.data?.find(t => t.name.startsWith('{trace}'))?.y.length == {count}", timeout=240_000
    )
