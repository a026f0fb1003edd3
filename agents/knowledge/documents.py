"""A user's documents and FAQ as short passages, and the search over them."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import regex

from agents.errors import UserError, require
from agents.files import read_text
from agents.knowledge.passages import Passage as Passage
from agents.knowledge.passages import sentences
from agents.models.embedder import Embedder, SentenceEmbedder, stored_vectors, unit_vectors
from agents.tables import SUFFIXES as TABLE_SUFFIXES
from agents.tables import read_table

if TYPE_CHECKING:
    import bm25s

QUESTION_COLUMNS = ("question", "questions", "query")
ANSWER_COLUMNS = ("answer", "answers", "correct_answer", "expected_answer")
_MARKDOWN = (".md", ".markdown")
_HTML = (".html", ".htm")
_TABLES = tuple(suffix for suffix in TABLE_SUFFIXES if suffix != ".txt")
SUFFIXES = (*_MARKDOWN, *_HTML, ".txt", ".pdf", *_TABLES)
_PASSAGE_WORDS = 60
_WORDS_WEIGHT = 0.3
_TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}\p{Hiragana}\p{Katakana}]+", regex.VERSION1)
"""A word, or one character of a script that is written without spaces."""
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6", "dt", "summary")
_BLOCKS = ("p", "li", "tr", "div", "dd", "pre", "blockquote", "section", "article", "details", "body", "ul", "ol")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])")  # noqa: RUF001


class Documents:
    """A search over passages, by their words and by their vectors."""

    def __init__(self, passages: Sequence[Passage], embedder: Embedder | None = None) -> None:
        self.passages = passages
        self._embedder = embedder or SentenceEmbedder()

    def best(self, query: str, shown: Collection[Passage] = ()) -> tuple[Passage, float] | None:
        """Return the passage with the highest cosine that has not been shown, and that cosine."""
        if not self.passages:
            return None
        cosines = self._cosines(query)
        return next(self._unseen(cosines, cosines, shown), None)

    def candidates(self, query: str, count: int, shown: Collection[Passage] = ()) -> list[tuple[Passage, float]]:
        """Return up to `count` passages that have not been shown, each with its cosine, best first.

        The order is that of the cosine plus a share of the BM25 score, which is scaled so that the highest is 1.
        """
        if not self.passages:
            return []
        cosines = self._cosines(query)
        scores = cosines + _WORDS_WEIGHT * self._word_scores(query)
        return list(islice(self._unseen(scores, cosines, shown), count))

    def _unseen(
        self, scores: np.ndarray, cosines: np.ndarray, shown: Collection[Passage]
    ) -> Iterator[tuple[Passage, float]]:
        for number in np.argsort(-scores, kind="stable"):
            if self.passages[number] not in shown:
                yield self.passages[number], float(cosines[number])

    def _cosines(self, query: str) -> np.ndarray:
        """Return for each passage the cosine of its nearest key."""
        first_keys, vectors = self._vector_index
        return np.maximum.reduceat(vectors @ unit_vectors(self._embedder, [query])[0], first_keys)

    def _word_scores(self, query: str) -> np.ndarray:
        known = [term for term in dict.fromkeys(_terms(query)) if term in self._word_index.vocab_dict]
        if not known:
            return np.zeros(len(self.passages))
        scores: np.ndarray = self._word_index.get_scores(known)
        return scores / float(scores.max())

    @cached_property
    def _vector_index(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row at which each passage's keys begin, and the vectors of all keys."""
        keys = [_keys(passage) for passage in self.passages]
        first_keys = np.cumsum([0, *map(len, keys[:-1])])
        return first_keys, stored_vectors(self._embedder, list(chain.from_iterable(keys)))

    @cached_property
    def _word_index(self) -> "bm25s.BM25":
        import bm25s

        index = bm25s.BM25()
        # bm25s cannot index passages that have no terms at all.
        index.index([_terms(f"{each.heading} {each.text}") or ["-"] for each in self.passages], show_progress=False)
        return index


def _keys(passage: Passage) -> list[str]:
    """Return the texts by which a passage is found: its question, its whole text, and each of its sentences."""
    parts = dict.fromkeys([passage.text, *sentences(passage.text)])
    keys = [f"{passage.heading} {part}".strip() for part in parts]
    return [passage.question, *keys] if passage.question else keys


def _terms(text: str) -> list[str]:
    """Return the stems of a text's words."""
    import Stemmer

    return list(Stemmer.Stemmer("english").stemWords(_TERM.findall(text.casefold())))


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
            row.place.replace(str(file), name),
            " ".join(row.need(*QUESTION_COLUMNS).split()),
            row.get(*ANSWER_COLUMNS),
            True,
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
