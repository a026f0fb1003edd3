"""Finds the headings and lists that an author has typed as plain paragraphs."""

from collections.abc import Sequence
from itertools import groupby

from agents.knowledge.formats.blocks import Block, Heading, Item, Paragraph, is_question, looks_like_title
from agents.knowledge.passages import COLONS, STOPS, words

_TITLE_LEVEL = 100
"""Below every heading that is marked as one."""
_QUESTION_LEVEL = 101
_FRAGMENT_WORDS = 40


def with_implied_structure(blocks: Sequence[Block], has_headings: bool) -> list[Block]:
    """Return the blocks, with some paragraphs made list items or headings.

    A question is a heading. So is a title that is bold, or any title if the document marks no headings.
    """
    listed = _with_implied_lists(blocks)
    result: list[Block] = []
    for block, following in zip(listed, [*listed[1:], None], strict=False):
        if isinstance(block, Paragraph) and following and not isinstance(following, Heading):
            leads_in = block.text.endswith(COLONS) and not isinstance(following, Paragraph)
            if is_question(block.text):
                block = Heading(block.text, _QUESTION_LEVEL, page=block.page)
            elif looks_like_title(block.text) and (block.bold or not has_headings) and not leads_in:
                block = Heading(block.text.rstrip(":"), _TITLE_LEVEL, page=block.page)
        result.append(block)
    return result


def _with_implied_lists(blocks: Sequence[Block]) -> list[Block]:
    """Make a list of the fragments after a colon, and of several after a sentence. A PDF often loses its bullets."""
    result: list[Block] = []
    for are_fragments, group in groupby(blocks, _is_fragment):
        run = list(group)
        before = result[-1] if result else None
        if are_fragments and isinstance(before, Paragraph) and (len(run) > 1 or before.text.endswith(COLONS)):
            result += [Item(block.text, page=block.page) for block in run if isinstance(block, Paragraph)]
        else:
            result += run
    return result


def _is_fragment(block: Block) -> bool:
    """Return whether a block is a short, plain paragraph that does not end as a sentence does."""
    if not isinstance(block, Paragraph) or block.bold:
        return False
    return not block.text.rstrip(')"”’').endswith(STOPS) and len(words(block.text)) <= _FRAGMENT_WORDS
