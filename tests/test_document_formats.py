"""Each format gives passages that are true by themselves."""

import io

import docx
import pytest

from agents.errors import UserError
from agents.knowledge.documents import read_documents

RETURNS, HOURS = "Bring it back within 30 days. Keep the receipt.", "We open at 9 & close at 6."
MARKDOWN = f"---\ntitle: Rules\n---\n# Rules\n## Returns\n{RETURNS}\n\n## Hours\n**We open** at 9 & close at 6.\n"
HTML = (
    "<html><head><title>Rules</title><style>p {color: red}</style></head><body><nav>Home</nav><script>go()</script>"
    f"<h2>Returns</h2><p>{RETURNS}</p><!-- a draft --><h2><span>Hours</span></h2>"
    "<div><b>We open</b> at 9 &amp;<br>close at 6.</div></body></html>"
)
TEXT = f"Returns\r\nBring it back within 30 days.\r\nKeep the receipt.\r\n\r\nHours:\r\n\r\n{HOURS}\r\n"


@pytest.fixture
def passages(tmp_path):
    def read(name, content, on_skip=print):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_documents([tmp_path / name], on_skip)

    return read


@pytest.fixture
def read(passages):
    return lambda name, content: [(each.heading, each.text) for each in passages(name, content)]


@pytest.fixture
def texts(passages):
    return lambda name, content: [each.text for each in passages(name, content)]


def line(text, y, x=50, size=11):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


SCAN = "q 595 0 0 842 0 0 cm BI /W 2 /H 2 /CS /G /BPC 8 /F /AHx ID 00ff00ff> EI Q\n" + line("Scanned by ScanCo", 400)


def pdf(*pages):
    """A PDF whose pages have these drawing commands."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for drawn in pages:
        page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<<{page}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def drawn_table(rows, top):
    cells = [(text, top - 20 * y, 50 + 150 * x) for y, row in enumerate(rows) for x, text in enumerate(row)]
    return "".join(line(*cell) for cell in cells)


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("rules.md", MARKDOWN, "Rules > "),
        ("RULES.MD", MARKDOWN.replace("\n", "\r\n").encode("utf-8-sig"), "Rules > "),
        ("rules.html", HTML, "Rules > "),
        ("rules.txt", TEXT, ""),
        ("rules.txt", TEXT.replace("\r\n", "\r"), ""),
        ("rules.txt", TEXT.encode("utf-16"), ""),
    ],
)
def test_each_format_gives_the_same_passages(read, name, content, title):
    assert read(name, content) == [(f"{title}Returns", RETURNS), (f"{title}Hours", HOURS)]


def test_a_heading_is_the_whole_path_from_the_title(read):
    page = "---\ntitle: 'Care: bikes'\n---\n## Road\n### Tyres\nUse 7 bar.\n## Trail\n### Tyres\nUse 2 bar.\n"
    assert read("a.md", page) == [
        ("Care: bikes > Road > Tyres", "Use 7 bar."),
        ("Care: bikes > Trail > Tyres", "Use 2 bar."),
    ]


def test_a_page_keeps_its_letters_whatever_encoding_it_declares(texts):
    sentence = "Die Gebühr für größere Pakete beträgt 5 €."
    assert texts("a.html", f'<meta charset="windows-1252"><p>{sentence}'.encode("cp1252")) == [sentence]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.md",
            "We skip these.\n\n- Tubes\n- Bells\n\nAsk us.",
            ["We skip these. Tubes; Bells", "Ask us."],
        ),
        ("a.md", "- Not sold\n  - Gas\n  - Oil\n- Sold:\n  - Wax", ["Not sold: Gas; Oil", "Sold: Wax"]),
        (
            "a.md",
            "No refunds on:\n\n- Food\n  - if open\n- Keys",
            ["No refunds on: Food: if open", "No refunds on: Keys"],
        ),
        ("a.txt", "We do not fix these.\n* Tubes\n* Bells", ["We do not fix these. Tubes; Bells"]),
        (
            "a.txt",
            "We do not fix these.\n\nTubes\n\nBells\n\nAsk us.",
            ["We do not fix these. Tubes; Bells", "Ask us."],
        ),
        ("a.html", "<h1>A</h1><p>Never bring:<p>Dogs.<p>Cats.", ["Never bring: Dogs. Cats."]),
        ("a.html", "<p>It has:<ul><li><img alt=No src=x> Wi-Fi</ul>", ["It has: No Wi-Fi"]),
    ],
)
def test_a_list_keeps_its_lead_in(texts, name, content, expected):
    assert texts(name, content) == expected


def test_each_part_of_a_long_list_repeats_the_lead_in(texts):
    items = [f"part number {number}" for number in range(80)]
    found = texts("a.md", "We do not sell:\n\n" + "".join(f"- {item}\n" for item in items))
    assert found == [f"We do not sell: {'; '.join(half)}" for half in (items[:40], items[40:])]


def test_a_long_paragraph_is_cut_evenly_between_sentences(texts):
    sentences = [f"Rule {number} has exactly ten words in it, all told." for number in range(16)]
    assert texts("a.txt", " ".join(sentences)) == [" ".join(sentences[:8]), " ".join(sentences[8:])]
    assert len(texts("a.txt", "退货期限是三十天。" * 30)) == 2
    assert max(map(len, texts("a.txt", "word " * 5000))) <= 1500


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>To<th>Fee<tr><td>Peru<td>$9<tr><td>Chad<td>$8", ["To: Peru; Fee: $9", "To: Chad; Fee: $8"]),
        ("<tr><td>To<td>Fee<tr><td>Peru<td>$9", ["To: Peru; Fee: $9"]),
        (
            "<tr><th>To<th>By<th>Fee<tr><td rowspan=2>Peru<td>Sea<td>$9<tr><td>Air<td>$30",
            ["To: Peru; By: Sea; Fee: $9", "To: Peru; By: Air; Fee: $30"],
        ),
        (
            "<tr><th rowspan=2>To<th colspan=2>Fee<tr><th>Sea<th>Air<tr><th>Peru<td>$9<td>$30",
            ["To: Peru; Fee, Sea: $9; Fee, Air: $30"],
        ),
        ("<tr><th>By<th>Fee<tr><td colspan=2>Asia<tr><td>Air<td>$30", ["Asia", "Asia; By: Air; Fee: $30"]),
        ("<tr><td><th>Lite<th>Pro<tr><th>Chat<td><img alt=No><td><i aria-label=Yes></i>", ["Chat; Lite: No; Pro: Yes"]),
        ("<tr><th>Colour<td>Red<tr><th>Weight<td>5 kg", ["Colour: Red", "Weight: 5 kg"]),
        ("<tr><td>Colour<td>Red<tr><td>Frame<td>Steel", ["Colour | Red; Frame | Steel"]),
        ("<caption>Trade only</caption><tr><th>To<th>Fee<tr><td>Peru<td>$9", ["Trade only: To: Peru; Fee: $9"]),
    ],
)
def test_a_row_names_its_columns(texts, rows, expected):
    assert texts("a.html", f"<table>{rows}</table>") == expected


def test_a_table_that_only_lays_out_the_page_is_read_as_sections(read):
    page = "<table><tr><td><h2>Fees</h2><p>None.</p><td><h2>Pets</h2><p>Welcome.</p></table>"
    assert read("a.html", page) == [("Fees", "None."), ("Pets", "Welcome.")]


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_text_reads_as_it_does_in_a_browser(read, name):
    page = (
        "<h1>From <s>$9</s> $5<a href='#x'>¶</a></h1><p hidden>It is free.</p><p style='display: none'>A gift.</p>"
        "<p>Pay <del>$70</del> $40<sup><a href='#n'>2</a></sup> for 3 m<sup>2</sup>, un<i>cut</i>.</p>"
    )
    assert read(name, page) == [("From $5", "Pay $40 [2] for 3 m², uncut.")]


@pytest.mark.parametrize(
    "accordion",
    [
        "<details><summary>Is <b>tea</b> free?</summary><p>Yes.</p><p>Not at night.</p></details>",
        "<h3><button aria-controls=a>Is tea free? +</button></h3><div id=a hidden><p>Yes.<p>Not at night.</div>",
        "<button>Is tea free?</button><div style='display:none'><p>Yes.<p>Not at night.</div>",
        "<dl><dt>Is tea free?<dd>Yes.<dd>Not at night.</dl>",
    ],
)
def test_an_accordion_gives_a_whole_answer_under_its_question(passages, accordion):
    found = passages("a.html", f"<h1>Help</h1>{accordion}<p>Call us.</p>")
    assert {(each.heading, each.question, each.text) for each in found} == {
        ("Is tea free?", "Is tea free?", "Yes.\nNot at night."),
        ("Help", "", "Call us."),
    }


def test_a_question_that_a_page_asks_twice_keeps_its_headings(read):
    section = "<h2>{}</h2><details><summary>How heavy?</summary>{} kg.</details>"
    page = section.format("Tent", 3) + section.format("Stove", 1)
    assert read("a.html", page) == [("Tent > How heavy?", "3 kg."), ("Stove > How heavy?", "1 kg.")]


def test_a_menu_is_not_opened_as_an_accordion_is(texts):
    page = "<p><button aria-controls=m>Offers</button></p><h1>Fees</h1><p>It is $4.</p><div id=m hidden>Free!</div>"
    assert "Free!" not in " ".join(texts("a.html", page))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "# Help\n## Is tea free?\nYes.\n## Is cake?\nNo."),
        ("a.md", "# Help\n**Is tea free?**\n\nYes.\n\n**Is cake?**\n\nNo."),
        ("a.txt", "Is tea free?\nYes.\nIs cake?\nNo."),
        ("a.csv", "question,answer\nIs tea free?,Yes.\nIs cake?,No."),
    ],
)
def test_a_passage_knows_the_question_that_it_answers(passages, name, content):
    found = [(each.question, each.text) for each in passages(name, content)]
    assert found == [("Is tea free?", "Yes."), ("Is cake?", "No.")]


def test_an_faq_keeps_each_question_and_answer_whole(passages):
    answer = "First this.\nThen that | or not. " + "And more. " * 90 + "Done."
    (found,) = passages("faq.csv", f'Question;Answer\norders > 50;"{answer}"\nWhy?;\n')
    assert (found.heading, found.question, found.text) == ("orders > 50", "orders > 50", answer)
    assert found.place.startswith("faq.csv, line")


def test_short_lines_of_a_text_are_not_lost_as_headings(read):
    found = read("a.txt", "No pets\n\nFree parking\n\nHours\nWe open at 9.\n")
    assert found == [("", "No pets"), ("", "Free parking"), ("Hours", "We open at 9.")]


def test_a_word_file_keeps_its_structure(read):
    word, saved = docx.Document(), io.BytesIO()
    word.sections[0].header.paragraphs[0].text = "Draft 3"
    word.add_heading("Terms", 0)
    word.add_heading("Repairs", 1)
    word.add_paragraph("We do not fix these.")
    for item in ("Tubes", "Bells"):
        word.add_paragraph(item, style="List Bullet")
    word.add_paragraph().add_run("Fees").bold = True
    fee = word.add_paragraph("A visit is ")
    fee.add_run("$70 ").font.strike = True
    fee.add_run("$40")
    fee.add_run("1").font.superscript = True
    fee.add_run(".")
    table = word.add_table(2, 2)
    for number, text in enumerate(["Job", "Price", "Brakes", "$12"]):
        table.cell(*divmod(number, 2)).text = text
    word.save(saved)
    assert read("a.docx", saved.getvalue()) == [
        ("Terms > Repairs", "We do not fix these. Tubes; Bells"),
        ("Terms > Repairs > Fees", "A visit is $40¹."),
        ("Terms > Repairs > Fees", "Job: Brakes; Price: $12"),
    ]


def test_a_pdf_is_cited_by_its_page(passages):
    found = passages("a.pdf", pdf(line(RETURNS, 700), line(HOURS, 700)))
    assert [(each.place, each.text) for each in found] == [("a.pdf, page 1", RETURNS), ("a.pdf, page 2", HOURS)]


def test_a_pdf_keeps_signs_that_markdown_would_read(texts):
    sentence = "Write to shop_help_desk about 2 * 3 or *any* <name> of [a] size."
    assert texts("a.pdf", pdf(line(sentence, 700))) == [sentence]


def test_a_sentence_is_whole_across_lines_and_pages_of_a_pdf(read):
    start = "You may change the date of any lesson that you have booked with us, and the fee is trans-"
    middle = "ferable to any other lesson of the same length, at any of our schools, in any month but"
    first = line("Changes", 150, size=18) + line(start, 120) + line(middle, 106) + line("Page 1", 30, 280)
    second = line("August.", 740) + line("Page 2", 30, 280)
    assert read("a.pdf", pdf(first, second)) == [("Changes", f"{start[:-1]}{middle} August.")]


def test_a_table_in_a_pdf_keeps_its_header_on_the_next_page(texts):
    first = drawn_table([("To", "Fee", "Days"), ("Peru", "$9", "12"), ("Chad", "$8", "14")], 300)
    second = drawn_table([("Fiji", "$7", "20"), ("Laos", "$6", "11"), ("Mali", "$5", "15")], 650)
    found = texts("a.pdf", pdf(first, second))
    assert len(found) == 5
    assert (found[0], found[2]) == ("To: Peru; Fee: $9; Days: 12", "To: Fiji; Fee: $7; Days: 20")


def test_a_scanned_page_among_others_is_named(passages):
    skipped = []
    assert [each.text for each in passages("a.pdf", pdf(line(HOURS, 700), SCAN), skipped.append)] == [HOURS]
    assert skipped == ["Skipped the pages of a.pdf that are only a scan or a picture: 2."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"not a PDF", "Cannot read a.pdf as a PDF. It is a file of another kind"),
        ("a.pdf", b"%PDF-1.4 and no more", "Cannot read a.pdf as a PDF. It is locked or damaged"),
        ("a.pdf", pdf(SCAN, SCAN), "a.pdf has no text to read: its pages are scans"),
        ("a.pdf", pdf(""), "scans or are blank"),
        ("a.md", "\n", "a.md has no text"),
        ("a.html", "<title>App</title><script>go()</script>", "a.html has no text"),
        ("a.html", "<div>" * 3000 + "Deep.", "nested too deeply|as a web page"),
        ("a.docx", "words", "Cannot read a.docx as a Word file"),
        ("a.doc", "words", "a.doc is not a document.*docx"),
        ("a.csv", "question,reply\nWhy?,Because.\n", "needs the columns question and answer"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_serve_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)
