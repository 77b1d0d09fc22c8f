import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.annotate.rules import passages, tokenize
from nli_spark.errors import SetupError

# Each text, with | between its sentences and spaces between its tokens.
SPLITS = {
    "en": {
        "I don't know; it's Tom's. We can’t!": "I do n't know ; it 's Tom 's . | We ca n't !",
        "Dr. J. Li (e.g. U.S. Army) paid $1,200.50.": "Dr. J. Li ( e.g. U.S. Army ) paid $ 1,200.50 .",
        'He said "Go." "Why?!" she asked...': 'He said " Go . " | " Why ?! " she asked ...',
        "it is good. i like it.It is well-made": "it is good . | i like it . | It is well - made",
        "So do I. Then cats, etc. are fed.": "So do I . | Then cats , etc . are fed .",
        "See http://a.org/b?c=1, or me@a.org.": "See http://a.org/b?c=1 , or me@a.org .",
        "a\0b\vc\xa0d <s> </s> <unk>": "a b c d < s > < / s > < unk >",
        "Hi😀👍🏽 🇩🇪👩\u200d👩\u200d👧 𝐀𝐁": "Hi 😀 👍🏽 🇩🇪 👩\u200d👩\u200d👧 𝐀𝐁",
        unicodedata.normalize("NFD", "A café\r\nin Köln.\r\n\r\nthe end"): "A café in Köln . | the end",
        "The 'man' said '$1'\\ twice.": "The ' man ' said ' $ 1 ' \\ twice .",
        "a ╦ b \uf050 c": "a ╦ b \uf050 c",
        "你好。再见": "你好 。 | 再见",
        " \n\0": "",
    },
    "zh": {"我喜欢学习中文，2020年去了北京。": "我 喜欢 学习 中文 ， 2020 年 去了 北京 。"},
    "ja": {"私は東京でコーヒーを買う。OKです": "私 は 東京 で コーヒー を 買う 。 | OK です"},
    "th": {"ฉันชอบเรียนภาษาไทย มาก": "ฉัน ชอบ เรียน ภาษา ไทย มาก"},
    "ar": {"ذهب الولد.ثم نام، ق.م": "ذهب الولد . | ثم نام ، ق.م"},
    "hi": {"यह सही है.वह नहीं": "यह सही है . | वह नहीं"},
    "de": {"Am 3. Mai geht's z.B. los. Schön!": "Am 3 . Mai geht 's z.B. los . | Schön !"},
    "it": {"L'uomo è dell'anno. Un po' sì.": "L' uomo è dell' anno . | Un po ' sì ."},
}
# The first two are reported to stall Spark NLP's stock sentence detector.
STALLING = [
    "The effect was large ( p<0.05) and " * 300,
    "He said 'well " + "and so on, " * 600 + "isn't it",
    *(piece * 6000 for piece in ("a", ".", "a.", "a'", ". ", "(", "http://", "1,", "\u0301")),
]


@pytest.mark.parametrize("language", SPLITS)
def test_sentences_and_tokens(annotator, annotated, language):
    rows = annotated(annotator("tokens", language=language), *SPLITS[language])
    assert [" | ".join(map(" ".join, row.tokens)) for row in rows] == list(SPLITS[language].values())
    assert all(row.tags is None and all(row.tokens) for row in rows)


@pytest.mark.spark_nlp
def test_texts_that_stall_the_stock_rules_come_through_whole(tagging, annotated):
    for text, row in zip(STALLING, annotated(tagging, *STALLING), strict=True):
        assert "".join(map("".join, row.tokens)) == "".join(passages(text)).replace(" ", "")
        assert list(map(len, row.tags)) == list(map(len, row.tokens))


@pytest.mark.spark_nlp
def test_each_form_gets_the_layers_that_it_lacks(tagging, annotated, conllu_text):
    untagged = "1\tThe" + "\t_" * 8 + "\n2\tpeople" + "\t_" * 8
    texts = ["The school is in the city.", ("don't  split,this\r\n\r\nok", "tokenized"), ""]
    raw, tokenized, empty, given, bare = annotated(
        tagging, *texts, (conllu_text, "conllu"), (untagged, "conllu")
    )
    assert raw.tags[0][2:5] == ["VBZ", "IN", "DT"]
    assert (raw.lemmas[0][2], raw.coarse_tags[0][3], raw.heads) == ("be", "ADP", None)
    assert tokenized.tokens == [["don't", "split,this"], ["ok"]]
    assert list(map(len, tokenized.lemmas)) == [2, 1]
    assert empty.tokens == empty.tags == empty.lemmas == []
    assert (given.tags[0][4], given.lemmas[0][4], given.heads[1]) == ("PROPN", "anna", [0])
    assert (bare.text, bare.tags[0][0]) == ("The people", "DT")


def test_a_stored_model_keeps_the_tokens_that_it_was_trained_with():
    assert tokenize("ذهب الولد.ثم ╦", "ar", 1) == [["ذهب", "الولد.ثم", "\ufffd"]]
    assert tokenize("学习中文", "zh", 2) == [["学", "习", "中", "文"]]


def test_only_a_script_without_spaces_needs_icu(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    assert tokenize("서울에 café", "ko") == [["서울에", "café"]]
    with pytest.raises(SetupError, match="pip install icu4py"):
        tokenize("漢字", "ko")


@given(st.text("a1 .'学习。ーコ𠮷ฉัน๑\u0301\u200d😀"))
def test_every_character_is_in_one_token(text):
    tokens = [token for sentence in tokenize(text, "zh") for token in sentence]
    assert all(tokens) and "".join(tokens) == text.replace(" ", "")
