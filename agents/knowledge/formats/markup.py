"""Reads HTML, Markdown and Word files with Docling."""

import io
import logging
import re
from pathlib import Path

from agents.errors import UserError
from agents.files import read_text, within_limits
from agents.knowledge.formats.blocks import TITLE_LEVEL, Block, Heading
from agents.knowledge.formats.web_page import tidy_page

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)


def read_html(file: Path) -> list[Block]:
    return _page_blocks(file, read_text(file))


def read_markdown(file: Path) -> list[Block]:
    """Read Markdown as the web page that it makes, so that the HTML inside it is understood as well."""
    from markdown_it import MarkdownIt

    title, text = _front_matter("\n".join(read_text(file).splitlines()))
    return _page_blocks(file, MarkdownIt().enable(["table", "strikethrough"]).render(text), title)


def read_docx(file: Path) -> list[Block]:
    return _convert(file, file.read_bytes(), "docx")


def _front_matter(markdown: str) -> tuple[str, str]:
    """Return the title in a file's front matter, and the text below the front matter."""
    import yaml

    found = _FRONT_MATTER.match(markdown)
    if not found:
        return "", markdown
    try:
        fields = yaml.load(found[1], yaml.BaseLoader)  # It builds only strings, lists and dicts.
    except yaml.YAMLError:
        return "", markdown
    if not isinstance(fields, dict):
        return "", markdown
    return " ".join(str(fields.get("title", "")).split()), markdown[found.end() :]


def _page_blocks(file: Path, html: str, title: str = "") -> list[Block]:
    with within_limits(file):
        page_title, page = tidy_page(html)
    return [Heading(title or page_title, TITLE_LEVEL), *_convert(file, page, "html")]


def _convert(file: Path, data: bytes, suffix: str) -> list[Block]:
    from docling.backend.html_backend import HTMLDocumentBackend
    from docling.backend.msword_backend import MsWordDocumentBackend
    from docling.datamodel.backend_options import HTMLBackendOptions
    from docling.datamodel.base_models import InputFormat
    from docling.datamodel.document import InputDocument

    from agents.knowledge.formats.docling_tree import DoclingTree

    logging.getLogger("docling").setLevel(logging.CRITICAL)
    try:
        # Docling's own converter imports its PDF pipelines and their models, so its back ends are used directly.
        if suffix == "html":
            options = HTMLBackendOptions.model_validate({"infer_furniture": False})
            source = InputDocument(io.BytesIO(data), InputFormat.HTML, HTMLDocumentBackend, options, file.name)
        else:
            source = InputDocument(io.BytesIO(data), InputFormat.DOCX, MsWordDocumentBackend, filename=file.name)
        assert isinstance(source._backend, HTMLDocumentBackend | MsWordDocumentBackend)
        document = source._backend.convert()
    except Exception as error:  # A damaged file fails in many ways.
        if suffix == "html":
            raise UserError(f"Cannot read {file} as a web page ({type(error).__name__}).") from error
        raise UserError(f"Cannot read {file} as a Word file. It is locked, damaged or of another kind.") from error
    return DoclingTree(document, marks_headers=suffix == "html").blocks()
