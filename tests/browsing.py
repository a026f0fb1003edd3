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
        assert f"127.0.0.1:{self.port}" in self.process.stdout.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    """Play and Stream have controls of the same names."""
    return page.get_by_label(label, exact=True).filter(visible=True)


def slide(page, label, value):
    page.get_by_label(f"number input for {label}").filter(visible=True).fill(str(value))


def choose(page, label, option):
    field(page, label).click()
    page.get_by_role("option", name=option, exact=True).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def submit(page, label, text):
    box = page.get_by_label(label).filter(visible=True)
    box.fill(text)
    box.press("Enter")


def type_action(page, text):
    steps = page.locator(".step").count()
    submit(page, "Your action", text)
    expect(page.locator(".step")).to_have_count(steps + 1)
