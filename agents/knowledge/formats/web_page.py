"""Rewrites a web page so that what a browser shows is plain from its tags, which are all that Docling reads."""

import warnings
from typing import TYPE_CHECKING

from agents.knowledge.formats.blocks import is_question, superscript

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

_HEADINGS = "h1, h2, h3, h4, h5, h6"
_NOT_CONTENT = "head, script, style, template, noscript, nav, [role=navigation], dialog:not([open]), select"
_STRUCK_OUT = "s, del, strike, [style*=line-through]"


def tidy_page(html: str) -> tuple[str, bytes]:
    """Return a page's title, or "" if it has a main heading, and its body with every tag closed."""
    from bs4 import BeautifulSoup, UnusualUsageWarning

    warnings.filterwarnings("ignore", category=UnusualUsageWarning)  # It warns of every XHTML page.
    page = BeautifulSoup(html.replace("\0", ""), "html5lib")
    title = page.select_one("head > title")
    title_text = _text(title) if title and not page.h1 else ""
    for tag in page.select(f"{_NOT_CONTENT}, {_STRUCK_OUT}"):
        tag.extract()
    for link in page.select(f":is({_HEADINGS}) a[href^='#']"):
        if not any(map(str.isalnum, link.get_text())):  # The ¶ or # that links to a heading.
            link.extract()
    _write_out_superscripts(page)
    _write_out_icons(page)
    _mark_accordions(page)
    _remove_layout(page)
    _headings_in_panels_as_lead_ins(page)
    return title_text, b'<meta charset="utf-8">' + page.encode()


def _text(tag: "Tag") -> str:
    return " ".join(tag.get_text().split())


def _write_out_superscripts(page: "BeautifulSoup") -> None:
    """Replace a link to a footnote by "[1]", and other superscripts by raised digits."""
    for raised in page.select("sup"):
        if raised.a or raised.find_parent("a"):
            raised.replace_with(f" [{_text(raised).strip('[]')}]")
        else:
            raised.replace_with(superscript(raised.get_text()))


def _write_out_icons(page: "BeautifulSoup") -> None:
    """Replace an icon in a cell or a list item by its label, which may be the "No" that the row depends on."""
    for icon in page.select(":is(td, th, li) :is(img[alt], [aria-label], i[title])"):
        if not _text(icon):
            icon.replace_with(f" {icon.get('alt') or icon.get('aria-label') or icon.get('title') or ''} ")


def _mark_accordions(page: "BeautifulSoup") -> None:
    """Turn each kind of accordion into an open <details> whose <summary> is one paragraph."""
    for summary in page.select("details > summary"):
        summary.string = _label(summary)
    for trigger in page.select("button, dt, [aria-controls]"):
        label, panels = _label(trigger), _panels(page, trigger)
        if not (label and panels):
            continue
        details = page.new_tag("details")
        details.append(page.new_tag("summary", string=label))
        panels[0].insert_before(details)
        for panel in panels:
            panel.attrs = {}
            details.append(panel)
        if trigger.name == "dt":
            for tag in [*panels, *trigger.find_parents("dl", limit=1)]:
                tag.name = "div"
        trigger.extract()


def _headings_in_panels_as_lead_ins(page: "BeautifulSoup") -> None:
    """Keep a heading inside a panel from ending the panel, as it would in Docling's tree."""
    for heading in page.select(f"details :is({_HEADINGS})"):
        heading.name = "p"
        if _text(heading)[-1:].isalnum():
            heading.string = f"{_text(heading)}:"


def _label(trigger: "Tag") -> str:
    """Return the words that open a panel, without the arrow or the plus sign beside them."""
    icons = trigger.select("svg, [aria-hidden=true]")
    shown = [text for text in trigger.find_all(string=True) if not any(parent in icons for parent in text.parents)]
    return " ".join("".join(shown).split()).strip("+−▸▾▶▼ ")


def _panels(page: "BeautifulSoup", trigger: "Tag") -> "list[Tag]":
    """Return what a trigger opens, if it is a question, a tab or the title just above its panel, and not a menu."""
    asks = is_question(_label(trigger))
    if trigger.name == "dt":
        definitions = []
        for sibling in trigger.find_next_siblings():
            if sibling.name != "dd":
                break
            definitions.append(sibling)
        return definitions if asks else []
    following = trigger.find_next_sibling() or (trigger.parent.find_next_sibling() if trigger.parent else None)
    if not trigger.has_attr("aria-controls"):
        return [following] if asks and following and following.name == "div" else []
    panel = page.find(id=str(trigger["aria-controls"]))
    if panel is None or panel is trigger or trigger.has_attr("aria-haspopup") or panel in trigger.parents:
        return []
    return [panel] if asks or panel is following or trigger.get("role") == "tab" else []


def _remove_layout(page: "BeautifulSoup") -> None:
    """Turn a table or a list that only arranges whole sections on the page into <div>s."""
    for table in filter(_is_layout, page.select("table")):
        parts = [tag for tag in table.select("thead, tbody, tfoot, tr, td, th") if tag.find_parent("table") is table]
        for tag in [table, *parts]:
            tag.name = "div"
    for items in page.select(f":is(ul, ol):has({_HEADINGS}, details, table)"):
        for tag in [items, *items.find_all("li", recursive=False)]:
            tag.name = "div"


def _is_layout(table: "Tag") -> bool:
    """Return whether a table says that it holds no data, or has no header cells and holds sections or one cell."""
    if table.get("role") in ("presentation", "none"):
        return True
    if any(cell.find_parent("table") is table for cell in table.select("th")):
        return False
    return len(table.select("td")) == 1 or table.select_one(f"table, details, {_HEADINGS}") is not None
