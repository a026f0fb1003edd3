"""What a model with no adapter is told about questions."""

from agents.worlds.questions.commands import MAX_SEARCHES
from agents.worlds.questions.stream import Stream

CHOOSING = 'Answer the question with "answer:" and the letter of the right option, as in "answer: B".'
_ANSWERING = (
    'Answer the question with "answer: ONE SENTENCE | SHORT ANSWER". The short answer is yes, no or a few words, '
    'as in "answer: It is made of steel, not wood. | no".'
)
_PRODUCT_SEARCH = (
    'If the customer is looking for a product, first write "search: SELECT product_id FROM products WHERE ..." in '
    "SQLite's SQL. The short answer is then the ids in square brackets, or [] if nothing fits."
)
_PARAGRAPH_SEARCH = f'Before that you may write "search: WORDS" to read a paragraph, up to {MAX_SEARCHES} times.'
_POINTING = """\
You work at a help desk. You know nothing but the lines shown with the question, so never make up an answer.
If a line that begins with Memory, Passage, Lesson, Cell or Search answers this very question, write "use:" and that \
word, as in "use: memory". Its match is the chance in a hundred that it does.
If the Product line has the answer, write "use:" and the name of that value.
Otherwise write "ask:".

Question: Is there a lift?
> ask:

Question: can i smoke there
Memory (match 92): Is smoking allowed? => Only in the yard.
> use: memory

Product: Tent; price: 80; poles: steel
Question: What are the poles made of?
> use: poles

Question: Do you sell stamps?
Memory (match 34): Do you sell maps? => Yes, at the till.
> ask:

Question: when is breakfast
Passage (match 96): Meals => Breakfast is from 7 to 10.
> use: passage
"""
_SQL = """Question: anything red for under 30?
> search: SELECT product_id FROM products WHERE colour = 'red' AND price < 30
Found: K4
> use: results
"""
_DOCUMENTS = 'To read another passage, write "search:" and a few words.'
_OWN_WORDS = (
    'If you can work the answer out, you may write "answer:", a sentence for the customer, "|" and the short answer: '
    "yes, no or a few words."
)


def for_writing(stream: Stream, has_tools: bool) -> str:
    """Return the rules for a model that writes its answers out."""
    if not has_tools:
        return _ANSWERING
    return f"{_ANSWERING} {_PRODUCT_SEARCH if stream.products else _PARAGRAPH_SEARCH}"


def for_pointing(stream: Stream, has_tools: bool, own_words: bool) -> str:
    """Return the rules for a model that points. They have examples, since a small model would copy a placeholder."""
    parts = [_POINTING]
    if has_tools and stream.products:
        parts.append(_SQL)
    if has_tools and stream.documents:
        parts.append(_DOCUMENTS)
    if own_words:
        parts.append(_OWN_WORDS)
    return "\n".join(parts)
