"""HotpotQA's Search: BM25 over the paragraphs that come with a question."""

from collections.abc import Collection, Sequence

from agents.words import content_words


def best_paragraph(paragraphs: Sequence[tuple[str, str]], query: str, shown: Collection[int]) -> int | None:
    """The index of the best paragraph that has not been shown. Ties go to the first."""
    import bm25s

    left = [index for index in range(len(paragraphs)) if index not in shown]
    documents = [content_words(f"{title} {title} {text}") for title, text in paragraphs]
    words = [word for word in content_words(query) if any(word in document for document in documents)]
    if not (left and words):
        return min(left, default=None)
    index = bm25s.BM25()
    index.index(documents, show_progress=False)
    scores = index.get_scores(words)
    return max(left, key=lambda place: float(scores[place]))
