import pytest

from nli_spark.annotate.masking import Masker, known_places, masked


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
def test_names_and_places_are_masked(language, text, expected):
    names = Masker(language, known_places(language)).names_in(text)
    assert masked(text, names) == expected


def test_text_and_layers_are_masked_alike_in_every_form(annotator, annotated, conllu_text):
    texts = ["We know Anna.", ("We know Anna .", "tokenized"), (conllu_text, "conllu")]
    raw, tokenized, given = annotated(annotator("tokens", mask_names=True), *texts)
    assert (raw.text, tokenized.text) == ("We know Xxx.", "We know Xxx .")
    assert raw.tokens == tokenized.tokens == [["We", "know", "Xxx", "."]]
    assert given.text.startswith("We don't know Xxx.")
    assert given.tokens[0][4] == given.lemmas[0][4] == "Xxx"
    assert given.lemmas[0][:4] == ["we", "do", "not", "know"]
