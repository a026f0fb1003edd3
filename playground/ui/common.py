"""What the tabs share: escaping, and showing a user's mistake as a message."""

import contextlib
import html
from collections.abc import Iterator
from typing import Any

import gradio as gr

from agents.errors import UserError

# Events are the page's own business: they are no API, and they draw no spinner over a live transcript.
EVENT: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "concurrency_limit": None}
_TEMPLATE_SIGNS = str.maketrans({"{": "&#123;", "}": "&#125;", "$": "&#36;", "@": "&#64;"})


def escape(text: object) -> str:
    """Text that stays text, in HTML and in the template that Gradio renders HTML through."""
    return html.escape(str(text)).translate(_TEMPLATE_SIGNS)


@contextlib.contextmanager
def friendly_errors() -> Iterator[None]:
    """Show a UserError as a message and leave the page as it is."""
    try:
        yield
    except UserError as error:
        gr.Warning(escape(error), duration=15, title="That did not work")
