"""A user's documents and FAQ as short passages, and the search over them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from agents.errors import UserError, require
from agents.files import read_text
from agents.models.embedder import Embedder, SentenceEmbedder, stored_vectors, unit_vectors
from agents.tables import SUFFIXES as TABLE_SUFFIXES
from agents.tables import read_table

QUESTION_COLUMNS = ("question", "questions", "query")
ANSWER_COLUMNS = ("answer", "answers", "correct_answer", "expected_answer")
_MARKDOWN = (".md", ".markdown")
_HTML = (".html", ".htm")
_TABLES = tuple(suffix for suffix in TABLE_SUFFIXES if suffix != ".txt")
SUFFIXES = (*_MARKDOWN, *_HTML, ".txt", ".pdf", *_TABLES)
_PASSAGE_WORDS = 60
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6", "dt", "summary")
_BLOCKS = ("p", "li", "tr", "div", "dd", "pre", "blockquote", "section", "article", "details", "body", "ul", "ol")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])")  # noqa: RUF001


@dataclass(frozen=True)
class Passage:
    place: str
    """Its file, with the page or the row if there is one."""
    heading: str
    """In an FAQ, the question."""
    text: str


class Documents:
    def __init__(self, passages: Sequence[Passage], embedder: Embedder | None = None) -> None:
        self.passages = passages
        self._embedder = embedder or SentenceEmbedder()

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """A passage is found by its whole text, by any of its sentences, or by its heading if that is a question."""
        keys = [(number, key) for number, passage in enumerate(self.passages) for key in _keys(passage)]
        return np.array([number for number, _ in keys]), stored_vectors(self._embedder, [key for _, key in keys])

    def best(self, query: str, shown: Collection[Passage] = ()) -> tuple[Passage, float] | None:
        """The nearest passage that has not been shown, and its cosine."""
        owners, vectors = self._index
        similarities = vectors @ unit_vectors(self._embedder, [query])[0]
        ranked = ((self.passages[owners[key]], float(similarities[key])) for key in np.argsort(-similarities))
        return next((each for each in ranked if each[0] not in shown), None)


def _keys(passage: Passage) -> list[str]:
    parts = dict.fromkeys([passage.text, *filter(None, _SENTENCE_END.split(passage.text))])
    asked = [passage.heading] if passage.heading.endswith("?") else []
    return [*asked, *(f"{passage.heading} {part}".strip() for part in parts)]


def read_documents(paths: Sequence[Path]) -> list[Passage]:
    """Each path is a file or a folder. A table is an FAQ. In a folder, any other table is left out."""
    passages: list[Passage] = []
    for path in paths:
        require(path.exists(), f"{path} does not exist.")
        if not path.is_dir():
            passages += _read_file(path, path.name)
            continue
        files = document_files(path)
        found = [each for file in files for each in _read_file(file, file.relative_to(path).as_posix(), in_folder=True)]
        require(bool(found), f"{path} has no document with one of the endings {', '.join(SUFFIXES)}.")
        passages += found
    return passages


def document_files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.rglob("*")) if _is_document(file, file.relative_to(folder))]


def _is_document(file: Path, name: Path) -> bool:
    hidden = any(part.startswith((".", "~$")) for part in name.parts)
    # A list of questions beside the documents would hand the agent its gold answers.
    return file.is_file() and file.suffix.lower() in SUFFIXES and not hidden and file.stem.lower() != "questions"


def _read_file(file: Path, name: str, in_folder: bool = False) -> list[Passage]:
    suffix = file.suffix.lower()
    require(suffix in SUFFIXES, f"{name} is not a document. One ends in {', '.join(SUFFIXES)}.")
    if suffix in _TABLES:
        try:
            return _read_faq(file, name)
        except UserError:
            if in_folder and "faq" not in file.stem.lower():
                return []
            raise
    if suffix == ".pdf":
        pages = enumerate(_pdf_pages(file), 1)
        blocks = [(f"{name}, page {number}", *block) for number, page in pages for block in _text_blocks(page)]
        require(bool(blocks), f"{name} has no text in it. If it is a scan, run it through text recognition first.")
    else:
        text = read_text(file).replace("\0", "")
        found = _text_blocks(text) if suffix == ".txt" else _html_blocks(text if suffix in _HTML else _as_html(text))
        blocks = [(name, *block) for block in found]
        require(bool(blocks) or in_folder, f"{name} has no text in it.")
    return [Passage(place, heading, part) for place, heading, text in blocks for part in _shortened(text)]


def _read_faq(file: Path, name: str) -> list[Passage]:
    rows = [row for row in read_table(file, QUESTION_COLUMNS) if row.get(*ANSWER_COLUMNS)]
    require(bool(rows), f"{name} is a table, so it is read as an FAQ. That needs the columns question and answer.")
    return [
        Passage(
            row.place.replace(str(file), name), " ".join(row.need(*QUESTION_COLUMNS).split()), row.get(*ANSWER_COLUMNS)
        )
        for row in rows
    ]


def _pdf_pages(file: Path) -> list[str]:
    from pdfminer.high_level import extract_text

    try:
        return extract_text(file).split("\f")
    except Exception as error:  # A damaged PDF fails in many ways.
        raise UserError(
            f"Cannot read {file.name} as a PDF ({type(error).__name__}). It may be locked or damaged."
        ) from error


def _as_html(markdown: str) -> str:
    from markdown_it import MarkdownIt

    return str(MarkdownIt().enable("table").render(re.sub(r"\A---\r?\n.*?\n---\r?\n", "", markdown, flags=re.DOTALL)))


def _html_blocks(html: str) -> Iterator[tuple[str, str]]:
    """Each paragraph, list item or table row, with the heading above it."""
    from bs4 import BeautifulSoup

    page, heading = BeautifulSoup(html, "html.parser"), ""
    for unread in page(["script", "style", "nav", "title", "template", "noscript"]):
        unread.decompose()
    for table in page("table"):
        names = [cell.get_text().strip() for cell in table.select("tr:first-child > th")]
        for row in table("tr"):
            cells = [cell.get_text(" ").strip() for cell in row(["th", "td"])]
            named = map(": ".join, zip(names, cells, strict=True)) if len(names) == len(cells) else cells
            row.string = "" if cells == names else "; ".join(named)
    for items in reversed(page(["ul", "ol"])):
        # An item alone may say the opposite of what it does after "You cannot return:".
        if (lead := items.find_previous_sibling()) and lead.name == "p" and lead.get_text().rstrip().endswith(":"):
            lead.append(" " + "; ".join(item.get_text(" ").strip() for item in items.extract()("li", recursive=False)))
    for tag in page([*_HEADINGS, *_BLOCKS, "br"]):
        tag.insert_before(" " if tag.name == "br" else "\0\1" if tag.name in _HEADINGS else "\0")
        tag.insert_after("" if tag.name == "br" else "\0")
    for block in filter(None, (" ".join(part.split()) for part in page.get_text().split("\0"))):
        if block.startswith("\1"):
            heading = block[1:].strip()
        else:
            yield heading, block


def _text_blocks(text: str) -> Iterator[tuple[str, str]]:
    """Paragraphs end at blank lines. A short first line that is a question, or has no punctuation, is a heading."""
    heading, unused = "", False
    for paragraph in filter(str.strip, re.split(r"\n\s*\n", "\n".join(text.splitlines()))):
        first, _, rest = paragraph.strip().partition("\n")
        is_title = len(first.split()) <= 5 and not re.search(r"[\d.,;!]", first) and not rest.strip()[:1].islower()
        if is_title or first.rstrip().endswith("?"):
            yield from [("", heading)] * unused
            heading, paragraph, unused = first.strip(" :"), rest, True
        if paragraph.strip():
            unused = False
            yield heading, " ".join(paragraph.split())
    if unused:
        yield "", heading


def _shortened(text: str) -> Iterator[str]:
    """A long paragraph in parts, each of whole sentences."""
    part: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        if part and len(" ".join([*part, sentence]).split()) > _PASSAGE_WORDS:
            yield " ".join(part)
            part = []
        part.append(sentence)
    yield " ".join(part).strip()
