import pytest

from nli_spark.annotate.annotator import load_annotator
from nli_spark.annotate.masking import capitals_show_names
from nli_spark.annotate.stages import annotator_to_share
from nli_spark.errors import InputError
from nli_spark.storage.location import Location
from tests.invented import invented_essays, saved


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "I met Li Wei in Beijing. Li's kind.", "I met Xxx Xxx in Xxx. Xxx's kind."),
        ("en", "On Monday I saw Mr. Kim. Then I left.", "On Monday I saw Mr. Xxx. Then I left."),
        ("en", "Japan is far. I like china.", "Xxx is far. I like Xxx."),
        ("en", "Why We Travel\nSo we travel far.", "Why We Travel\nSo we travel far."),
        ("en", "THIS IS ALL CAPITALS.", "THIS IS ALL CAPITALS."),
        ("en", 'He said: "Come here."\nYuki', 'He said: "Come here."\nXxx'),
        ("es", "¿Has ido a Perú con José? Hablo chino.", "¿Has ido a Xxx con Xxx? Hablo Xxx."),
        ("it", "Scrivo a Lei da Varsavia, dall'Ungheria.", "Scrivo a Lei da Xxx, dall'Xxx."),
        ("ru", "Я живу в Москве.", "Я живу в Xxx."),
        ("hi", "मैं भारत से हूँ", "मैं Xxx से हूँ"),
        ("de", "Haben Sie Zeit für die Stadt Köln?", "Haben Sie Zeit für die Stadt Xxx?"),
        ("qqq", "Nu ka Tolo mi.", "Nu ka Xxx mi."),
        (
            "de",
            "Liebe Anna,\nich habe eine Wohnung in Krakau und Hunger. Polen ist in Ordnung.\nJan Kowalski",
            "Liebe Xxx,\nich habe eine Wohnung in Xxx und Hunger. Xxx ist in Ordnung.\nXxx Xxx",
        ),
        (
            "de",
            "Sehr geehrter Herr Meier, ich fahre nach Hause.\nViele Grüße",
            "Sehr geehrter Herr Xxx, ich fahre nach Hause.\nViele Grüße",
        ),
    ],
)
def test_names_and_places_are_masked(annotator, annotated, language, text, expected):
    [row] = annotated(annotator("tokens", language=language, mask_names=True), text)
    assert row.text == expected


def test_text_and_layers_are_masked_alike_in_every_form(annotator, annotated, conllu_text):
    texts = ["We know Anna.", ("We know Anna .", "tokenized"), (conllu_text, "conllu")]
    raw, tokenized, given = annotated(annotator("tokens", mask_names=True), *texts)
    assert (raw.text, tokenized.text) == ("We know Xxx.", "We know Xxx .")
    assert raw.tokens == tokenized.tokens == [["We", "know", "Xxx", "."]]
    assert given.text.startswith("We don't know Xxx.")
    assert given.tokens[0][4] == given.lemmas[0][4] == "Xxx"
    assert given.lemmas[0][:4] == ["we", "do", "not", "know"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_words_are_masked_in_any_script_and_saved(annotator, annotated, tmp_path, encoding):
    words = "北京\r\n北京大学\r\n\r\n서울\r\n  New  York \r\nrio\r\nO’Hare\r\nc++"
    (tmp_path / "words.txt").write_bytes(words.encode(encoding))
    folder = Location.parse(tmp_path / "saved")
    masking = load_annotator(folder, annotator("tokens", mask=str(tmp_path / "words.txt")).save(folder))
    expected = {
        "我在北京大学，住在北京。": "我在Xxx，住在Xxx。",
        "서울에서 왔다": "Xxx에서 왔다",
        "new york, a new trio, RIO, o'hare and c++": "Xxx Xxx, a new trio, Xxx, Xxx and Xxx",
    }
    assert [row.text for row in annotated(masking, *expected)] == list(expected.values())
    assert masking.fingerprint != annotator("tokens", mask_names=True).fingerprint


@pytest.mark.parametrize("content", [None, b"", b"caf\xe9", "rio".encode("utf-16-le")])
def test_an_unusable_list_of_words_is_refused(annotator, tmp_path, content):
    if content is not None:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"--mask .*words\.txt.*UTF-8"):
        annotator(mask=str(tmp_path / "words.txt"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("I met Li.", True),
        ("Я живу в Москве.", True),
        ("我住在北京, OK", False),
        ("i met li", False),
        ("I MET LI", False),
    ],
)
def test_it_says_where_capitals_cannot_show_names(text, shown):
    assert capitals_show_names([text]) is shown


def test_a_model_keeps_no_word_to_mask_that_only_one_writer_used(
    settings, cache, runner, annotator, tmp_path
):
    essays = invented_essays(4)
    essays.loc[:3, "text"] += [" zofia, new york", " Zofia", " NEW\u00a0York", " okonkwo york"]
    (tmp_path / "words.txt").write_text("Zofia\nNew York\nOkonkwo\nunused")
    settings = settings.changed({"essays.path": str(saved(essays, tmp_path))})
    writers = dict(zip(essays["id"], [0, 0, *range(1, len(essays) - 1)], strict=True))
    shared = annotator_to_share(settings, cache, runner, annotator(mask=str(tmp_path / "words.txt")), writers)
    assert shared.masker.own_words == {"New York"}
