import pytest

from nli_spark.annotate.tagger import Lexicon
from nli_spark.corpus.treebank import parse_conllu, read_treebank
from nli_spark.errors import InputError
from nli_spark.storage.location import Location


def test_words_are_read_without_ranges_and_empty_nodes(conllu_text):
    treebank = parse_conllu(conllu_text, "a")
    assert treebank.text == "We don't know Anna.\nYes"
    assert treebank.columns == {
        "tokens": [["We", "do", "n't", "know", "Anna", "."], ["Yes"]],
        "tags": [["PRP", "VBP", "RB", "VB", "PROPN", "."], ["UH"]],
        "coarse_tags": [["PRON", "AUX", "PART", "VERB", "PROPN", "PUNCT"], ["INTJ"]],
        "lemmas": [["we", "do", "not", "know", "anna", "."], ["yes"]],
        "heads": [[4, 4, 4, 0, 4, 4], [0]],
        "relations": [["nsubj", "aux", "advmod", "root", "obj", "punct"], ["root"]],
    }


def test_empty_columns_bring_no_layer():
    assert parse_conllu("1\t_" + "\t_" * 8, "a").columns == {"tokens": [["_"]]}


def test_a_file_saved_on_windows_reads_the_same(conllu_text, tmp_path):
    (tmp_path / "a.conllu").write_text(conllu_text, encoding="utf-8-sig", newline="\r\n")
    assert read_treebank(Location.parse(tmp_path / "a.conllu")) == parse_conllu(conllu_text, "a")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A secret sentence.", "ten columns"),
        ("1\tsecret\tsecret\tNOUN", "ten columns"),
        ("# global.columns = ID A B C D E F G H I\n1\tsecret" + 8 * "\t_", "ten columns"),
        ("1\tsecret\t_\tNOUN\t_\t_\tx\troot\t_\t_", "numeric"),
        ("2\tsecret\t_\tNOUN\t_\t_\t0\troot\t_\t_", "numbered"),
        ("1\tsecret\t_\tNOUN\t_\t_\t2\troot\t_\t_", "HEAD"),
        ("1\tsecret\t_\tNOUN\t_\t_\t_\t_\t_\t_", "HEAD"),
    ],
)
def test_a_malformed_sentence_is_named_and_not_quoted(conllu_text, row, cause):
    with pytest.raises(InputError, match=f"a.conllu .* sentence 3, .*{cause}") as raised:
        parse_conllu(f"{conllu_text}\n{row}\n", "a.conllu")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no tagged words"),
        (b"1\tcaf\xe9", "not UTF-8"),
        (b"1\t_\t_\tNOUN\tNN" + 5 * b"\t_", "has no words"),
    ],
)
def test_an_unusable_treebank_is_refused(tmp_path, content, cause):
    (tmp_path / "a.conllu").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_treebank(Location.parse(tmp_path / "a.conllu"))


def test_the_lexicon_tells_words_apart_by_their_tags():
    words = ["saw see VERB VBD", "saw saw NOUN NN", "ran run VERB VBD", "Was be AUX VBD"]
    rows = ["\t".join([str(number), *word.split(), *"_____"]) for number, word in enumerate(words, 1)]
    lexicon = Lexicon.learn(parse_conllu("\n".join(rows), "a"))
    pairs = [("Saw", "VBD"), ("saw", "NN"), ("was", "VBD"), ("flew", "VBD")]
    assert [lexicon.lemma(*pair) for pair in pairs] == ["see", "saw", "be", "flew"]
    assert [lexicon.coarse_tag(*pair) for pair in pairs] == ["VERB", "NOUN", "AUX", "VERB"]
