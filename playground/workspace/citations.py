"""Where an answer came from, in words."""

import datetime

from agents.episode import Citation


def describe_source(source: Citation) -> str:
    when = datetime.date.fromtimestamp(source.given) if source.given else None
    of_date = f" of {when.day} {when:%B %Y}" if when else ""
    return {
        "advice": f"your advice{of_date}, on “{source.place}”",
        "lesson": f"a lesson{of_date}",
        "passage": source.place,
        "row": f"product {source.place}, {source.text}",
        "search": f"a search of the products: {source.place}",
    }[source.kind]
