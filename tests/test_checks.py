"""The checks, and what a customer gets because of them. The script that follows them plays, so no model is sampled."""

import pytest
import torch
import transformers

from agents.errors import UserError
from agents.knowledge.matching import Answered, best_match, same_question
from agents.knowledge.network import threshold_for
from agents.models import checkers
from agents.models.embedder import SentenceEmbedder
from agents.models.positions import keep_projected_positions
from agents.specs import AgentSpec
from agents.worlds.questions.answers import holds
from playground import api
from tests.chat_server import says
from tests.conftest import data_folder

pytestmark = pytest.mark.model


@pytest.fixture
def desk(tmp_path):
    def opened(files=None, **options):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        documents = [tmp_path / name for name in files or ()]
        return api.Helpdesk(documents=documents, home=tmp_path / "home", **{"policy": "checks"} | options)

    return opened


def ask(desk, question):
    return desk.ask(question, conversation="")


def teach(desk, question, answer):
    return desk.answer(ask(desk, question).request, answer)


@pytest.mark.parametrize(
    ("taught", "answer", "paraphrase", "near_miss"),
    [
        ("Are you open on Saturday?", "Yes, from 9 to 5.", "do you open saturdays", "Are you open on Sunday?"),
        ("Is the cake nut-free?", "Yes.", "Is the cake free of nuts?", "Does the cake have nuts?"),
        ("Where is order 4471?", "It left today.", "where's my order 4471", "Where is order 4417?"),
        ("How do I turn alerts on?", "Tap the bell.", "How can I enable alerts?", "How do I turn alerts off?"),
    ],
)
def test_advice_answers_a_paraphrase_and_no_near_miss(desk, taught, answer, paraphrase, near_miss):
    teach(shop := desk(), taught, answer)
    assert [ask(shop, each).answer for each in (paraphrase, near_miss)] == [answer, None]


def test_an_faq_does_not_answer_for_another_country_or_thing(desk):
    faq = "question,answer\nDo you ship to Spain?,Yes: 5 days.\nDo you sell gift cards?,Yes: from 10 euros.\n"
    shop = desk({"faq.csv": faq})
    asked = ("can you deliver to spain", "Do you ship to Brazil?", "Do you do gift wrapping?")
    assert [ask(shop, each).answer for each in asked] == ["Yes: 5 days.", None, None]


def test_an_answer_that_was_given_to_many_wordings_still_has_near_misses():
    wordings = ("Do you cover Cardiff?", "hi, do you come out to cardiff?", "is cardiff in your area")
    near = [Answered(each, "No, Cardiff is outside our area.", 0.75) for each in wordings]
    assert best_match("do you come out to bristol??", near, SentenceEmbedder())[1] < 0.5


def test_advice_settles_another_question_without_its_verdict_or_the_first_customers_words(desk):
    teach(shop := desk(), "Do you ship to 12 Elm Road, Ottawa?", "No, we only ship within the EU, and it takes 3 days.")
    reply = ask(shop, "How long does shipping take?")
    assert (reply.answer, reply.sources[0].kind) == ("We only ship within the EU, and it takes 3 days.", "advice")
    assert ask(shop, "How much does shipping cost?").answer is None


def test_the_starter_answers_from_advice_whose_lesson_says_the_same(desk):
    shop = desk(policy="model")
    taught = teach(shop, "Do you ship to Canada?", "No, we only ship within the EU, and it takes 3 days.")
    assert taught.lesson
    assert ask(shop, "How long does shipping take?").answer == "We only ship within the EU, and it takes 3 days."


def test_a_persons_answer_is_not_cut_at_a_bar(desk):
    teach(shop := desk(), "What are your opening hours?", answer := "We open at 9. | Sundays at 11")
    assert [ask(shop, each).answer for each in ("What are your opening hours?", "what hours are you open")] == [
        answer
    ] * 2


def test_a_correction_of_a_paraphrase_holds_for_the_first_wording_and_spares_a_neighbour(desk):
    teach(shop := desk(), "How much is delivery to Spain?", "It costs 5 euros.")
    teach(shop, "How much is delivery to Norway?", "It costs 5 euros.")
    shop.correct(ask(shop, "What does delivery to Spain cost?").id, "It costs 7 euros now.")
    asked = ("How much is delivery to Spain?", "How much is delivery to Norway?")
    assert [ask(shop, each).answer for each in asked] == ["It costs 7 euros now.", "It costs 5 euros."]


def test_correcting_a_near_miss_leaves_the_true_answer_on(desk):
    teach(shop := desk(), "Are you open on Saturday?", "Yes, from 9 to 5.")
    shop.correct(teach(shop, "Are you open on Sunday?", "Yes, from 9 to 5.").id, "No, we are closed on Sundays.")
    assert [ask(shop, f"Are you open on {day}?").answer for day in ("Saturday", "Sunday")] == [
        "Yes, from 9 to 5.",
        "No, we are closed on Sundays.",
    ]


def test_a_passage_comes_with_its_headings_and_only_if_it_answers(desk):
    shop = desk({"help.md": "# Blender\n## Warranty\n5 years.\n# Kettle\n## Warranty\n2 years.\n"})
    assert ask(shop, "How long is the blender's warranty?").answer == "Blender > Warranty: 5 years."
    assert ask(shop, "How long is the toaster's warranty?").answer is None


def test_a_model_cannot_put_its_own_yes_before_a_source(desk, mock):
    mock.replies.append(says("answer: yes from passage"))
    page = "# Returns\nOpened cosmetics cannot be returned.\n"
    shop = desk({"returns.md": page}, policy="model", endpoint=mock.url, model="any")
    assert ask(shop, "Can I return opened cosmetics?").answer == "No. Returns: Opened cosmetics cannot be returned."


def test_a_question_that_the_checks_cannot_read_whole_matches_nothing():
    story = "I ordered a lamp last week and it has not come. " * 15
    assert same_question(f"{story}Can I cancel?", f"{story}Can I pay more?") == 0
    assert same_question("星期六营业吗", "星期天营业吗") < 0.5


def test_fewer_wrong_answers_need_a_higher_threshold():
    thresholds = [threshold_for(wrong) for wrong in (0, 2, 5, 20)]
    assert thresholds[0] == 1 and thresholds == sorted(set(thresholds), reverse=True)
    assert AgentSpec(wrong_in_100=5).settings("own").ask_below == thresholds[2] > 0.7
    assert AgentSpec(wrong_in_100=5, ask_below=0.4).settings("own").ask_below == 0.4
    with pytest.raises(UserError, match="from 0 to 100"):
        AgentSpec(wrong_in_100=101)


def test_with_no_wrong_answer_allowed_only_an_exact_repeat_is_answered(desk):
    teach(shop := desk(wrong_in_100=0), "Are you open on Saturday?", "Yes.")
    assert [ask(shop, each).answer for each in ("are you open on saturday", "do you open saturdays")] == ["Yes.", None]


def test_a_passage_that_holds_the_gold_answer_is_right_and_one_without_a_verdict_is_ungraded(cli, tmp_path):
    (tmp_path / "fees.md").write_text("# Fees\nThe late payment fee is $25 for each bill.\n")
    rows = [f"How much is the late fee?,{gold}" for gold in ("$25", "$2", "yes")]
    (tmp_path / "questions.csv").write_text("\n".join(["question,answer", *rows]))
    files = ("--questions", tmp_path / "questions.csv", "--where", f"documents={tmp_path / 'fees.md'}")
    scores = cli("eval", *files, "--policy", "checks", "--json")
    assert (scores["success"], scores["ungraded"], scores["advice_rate"]) == (0.5, 1, 0)


def test_a_gold_answer_is_held_only_as_whole_words():
    assert [holds(text, "$25") for text in ("It is $25.", "It is $250.", "It is $25.50.")] == [True, False, False]


def test_keeping_the_projected_positions_changes_no_output():
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    relative = {"relative_attention": True, "position_buckets": 256, "share_att_key": True, "pos_att_type": "p2c|c2p"}
    config = transformers.DebertaV2Config(**sizes, **relative, intermediate_size=32, pooler_hidden_size=16)
    model = transformers.DebertaV2ForSequenceClassification(config).eval()
    texts = [torch.randint(50, (2, length)) for length in (7, 30)]
    before = [model(text).logits for text in texts]
    keep_projected_positions(model)
    assert all(torch.equal(model(text).logits, logits) for text, logits in zip(texts, before, strict=True))


def test_the_reader_finds_a_span_or_prefers_none():
    text = "The museum opened in 1931 and has four floors."
    found, missing = checkers.reader([("When did the museum open?", text), ("Who designed the museum?", text)])
    assert (found.text, found.margin > 0, missing.margin < 0) == ("1931", True, True)


def test_the_checks_are_fitted_on_nothing_that_they_are_measured_on():
    from benchmarks.checks import sets

    data = data_folder("squad2").parent
    assert set(sets.squad(data, "train")).isdisjoint(sets.squad(data, "test"))
    kinds = [
        {each["kind"] for row in sets.written(f"{split}_questions") for each in row["different"]}
        for split in ("train", "test")
    ]
    assert kinds[1] and kinds[0].isdisjoint(kinds[1])
