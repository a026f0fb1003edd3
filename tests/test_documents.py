"""Documents and FAQs as passages."""

import pytest

from agents.errors import UserError
from agents.knowledge.documents import Documents, Passage, read_documents
from tests.helpers import WordEmbedder

RETURNS, HOURS = "Bring it back within 30 days. Keep the receipt.", "We open at 9 & close at 6."
MARKDOWN = f"---\ntitle: Rules\n---\n# Rules\n## Returns\n{RETURNS}\n\n## Hours\n**We open** at 9 & close at 6.\n"
HTML = (
    "<html><head><title>Rules</title><style>p {color: red}</style></head><body><nav>Home</nav><script>go()</script>"
    f"<h2>Returns</h2><p>{RETURNS}</p><!-- a draft --><h2><span>Hours</span></h2>"
    "<div><b>We open</b> at 9 &amp;<br>close at 6.</div></body></html>"
)
TEXT = f"Returns\r\nBring it back within 30 days.\r\nKeep the receipt.\r\n\r\nHours:\r\n\r\n{HOURS}\r\n"


def pdf(*pages):
    """A PDF with one line of text on each page."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for text in pages:
        page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
        drawn = f"BT /F 12 Tf 50 700 Td ({text}) Tj ET"
        objects += [
            f"<<{page}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def read(tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(each.place, each.heading, each.text) for each in read_documents([file])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rules.md", MARKDOWN),
        ("RULES.MD", MARKDOWN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("rules.html", HTML),
        ("rules.txt", TEXT),
        ("rules.txt", TEXT.replace("\r\n", "\r")),
        ("rules.txt", TEXT.encode("utf-16")),
    ],
)
def test_each_format_gives_the_same_passages(tmp_path, name, content):
    assert read(tmp_path, name, content) == [(name, "Returns", RETURNS), (name, "Hours", HOURS)]


def test_a_pdf_is_cited_by_its_page(tmp_path):
    found = read(tmp_path, "a.pdf", pdf(RETURNS, HOURS))
    assert found == [("a.pdf, page 1", "", RETURNS), ("a.pdf, page 2", "", HOURS)]


def test_a_row_of_a_table_names_its_columns(tmp_path):
    found = read(tmp_path, "a.md", "# Postage\n| To | Costs |\n|---|---|\n| Spain | 8 |\n| Peru | 20 |\n")
    assert [text for _, _, text in found] == ["To: Spain; Costs: 8", "To: Peru; Costs: 20"]


def test_a_list_stays_with_the_sentence_that_leads_into_it(tmp_path):
    found = read(tmp_path, "a.md", "# Returns\nYou cannot return:\n\n- food\n- opened software\n\nAsk at the till.\n")
    assert [text for _, _, text in found] == ["You cannot return: food; opened software", "Ask at the till."]


def test_short_lines_of_a_text_are_not_lost_as_headings(tmp_path):
    found = read(tmp_path, "a.txt", "No pets\n\nFree parking\n\nHours\nWe open at 9.\n")
    assert all(any(words in f"{heading} {text}" for _, heading, text in found) for words in ("No pets", "Free parking"))


def test_a_long_paragraph_is_cut_between_sentences(tmp_path):
    sentences = [f"Rule {number} has exactly ten words in it, all told." for number in range(14)]
    found = [text for _, _, text in read(tmp_path, "a.txt", " ".join(sentences))]
    assert found == [" ".join(sentences[start : start + 6]) for start in (0, 6, 12)]


def test_an_faq_keeps_each_answer_whole(tmp_path):
    answer = "First this.\nThen that | or not. " + "And more. " * 40 + "Done."
    ((place, question, text),) = read(tmp_path, "faq.csv", f'Question;Answer\nHow?;"{answer}"\nWhy?;\n')
    assert (question, text) == ("How?", answer) and place.startswith("faq.csv")


def test_a_folder_leaves_out_hidden_files_products_and_the_gold_answers(tmp_path):
    for name, text in {
        "help/rules.md": MARKDOWN,
        ".git/notes.txt": "Secret.",
        "products.csv": "sku,price\nA1,3\n",
        "questions.csv": "question,answer\nWhy?,Because.\n",
        "logo.png": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert {each.place for each in read_documents([tmp_path])} == {"help/rules.md"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"not a PDF", "Cannot read a.pdf as a PDF"),
        ("a.pdf", pdf(""), "If it is a scan"),
        ("a.md", "\n", "no text|empty"),
        ("a.docx", "words", "is not a document"),
        ("a.csv", "question,reply\nWhy?,Because.\n", "needs the columns question and answer"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_a_search_gives_the_nearest_passage_that_has_not_been_shown(tmp_path):
    (tmp_path / "a.md").write_text(MARKDOWN)
    documents = Documents(read_documents([tmp_path]), WordEmbedder())
    first, _ = documents.best("must I keep a receipt")
    second, _ = documents.best("must I keep a receipt", [first])
    assert (first.text, second.text, documents.best("receipt", [first, second])) == (RETURNS, HOURS, None)


class SameVector(WordEmbedder):
    def embed(self, texts):
        return [[1.0, 0.0] for _ in texts]


def test_words_decide_between_candidates_whose_vectors_tie():
    texts = ["Gift cards never expire.", "We wrap gifts for 2 pounds.", "退货期限是三十天。", "?"]
    passages = [Passage("a.md", "", text) for text in texts]
    documents = Documents(passages, SameVector())
    assert documents.candidates("gift wrapping", 2) == [(passages[1], 1.0), (passages[0], 1.0)]
    assert documents.candidates("gift wrapping", 1, shown=[passages[1]]) == [(passages[0], 1.0)]
    assert documents.candidates("怎么退货" * 1000, 1) == [(passages[2], 1.0)]
    assert len(documents.candidates("", 9)) == 4
    assert Documents([], SameVector()).candidates("gift", 3) == []
    assert Documents(passages[3:], SameVector()).candidates("gift", 3) == [(passages[3], 1.0)]
