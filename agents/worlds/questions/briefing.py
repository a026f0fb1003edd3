"""What a model with no adapter is told about questions. A small one copies a placeholder, so the rules have none."""

from agents.worlds.questions.stream import Stream

_POINTING = """\
You work at a help desk. You know nothing but the lines shown with the question, so never make up an answer.
If a line that begins with Memory, Passage or Lesson answers this very question, write "use: memory", "use: passage" \
or "use: lesson".
If the Product line has the answer, write "use:" and the name of that value.
Otherwise write "ask:".

Question: Is there a lift?
> ask:

Question: can i smoke there
Memory (match 92, similarity 71): Is smoking allowed? => Only in the yard.
> use: memory

Product: Tent; price: 80; poles: steel
Question: What are the poles made of?
> use: poles

Question: Do you sell stamps?
Memory (match 20, similarity 45): Do you sell maps? => Yes, at the till.
> ask:

Question: when is breakfast
Passage (similarity 66): Meals => Breakfast is from 7 to 10.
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


def pointing_briefing(stream: Stream, tools: bool, own_words: bool) -> str:
    extras = {_SQL: tools and stream.products, _DOCUMENTS: tools and stream.documents, _OWN_WORDS: own_words}
    return "\n".join([_POINTING, *(text for text, applies in extras.items() if applies)])
