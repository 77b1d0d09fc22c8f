import pytest

from nli_spark.corpus.background.wikitext import BrokenRecordError, hidden_namespaces, prose


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("'''Ada''' is a ''[[town]]'' of [[Ohio (state)|Ohio]]s.", "Ada is a town of Ohios."),
        ('One.<ref name="a/b" /> Two.<ref>{{cite|x}}</ref> Three.<!-- hidden -->', "One. Two. Three."),
        ("Open.<ref>never closed\n\nNext.<ref>note</ref>", "Next."),
        ("{{Infobox|a={{b|''c}}\n|d=e\n}}\nText.", "Text."),
        ('Before.\n{| class="wikitable"\n|-\n! Head\n|-\n| Cell\ngoes on\n|}\nAfter.', "Before.\nAfter."),
        ("{{table start}}\n|-\n| Cell\n|}\nAfter.", "After."),
        ("<table><tr><td>Cell</td></tr></table>Text here.", "Text here."),
        ("[[File:A.jpg|thumb|A [[cat]].]]Text.\n[[Category:Cats|key]]\n[[fr:Chat]]", "Text."),
        ("[[Bild:A.png|mini|Katze]]See [[Star Trek: Voyager]].", "See Star Trek: Voyager."),
        ("== History ==\n* one\n# two\n: three\nText.\n__NOTOC__", "Text."),
        ("A [https://example.org site] [https://example.org] here.", "A site here."),
        ("Tom&nbsp;&amp; <b>Jerry</b><br/>ran &#xD800;.", "Tom & Jerry ran \ufffd."),
        ("Paris ({{IPA|x}}; {{audio|y}}) is {{convert|5|km|mi}} wide.", "Paris is 5 km wide."),
        ("It is {{convert|5|to|7|km}} from {{lang|fr|la mer}}.", "It is 5 to 7 km from la mer."),
    ],
)
def test_only_running_prose_is_kept(wikitext, expected):
    assert prose(wikitext) == expected


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("It is {{formatnum:21}}&nbsp;°C for {{FORMATNUM:9000}} hours.", "It is 21 °C for 9000 hours."),
        ("She is {{convert|5|ft|9|in|m}} or {{cvt|1|-|2|m|ft|0}}.", "She is 5 ft 9 in or 1–2 m."),
        ("It is {{convert|5|km|0}} or {{convert|5|km|mi|1}}.", "It is 5 km or 5 km."),
        (
            "Say {{lang-it|ciao|lit=hi}}, {{langx|es|hola}} or {{lang|fr|2=salut}}.",
            "Say ciao, hola or salut.",
        ),
        ("The {{Nihongo|Red Line|赤線|Aka-sen}}{{'s}} end.", "The Red Line's end."),
        ("{{As of|1999|5}}, and {{as of|2001|lc=y}}, it ran.", "As of 1999, and as of 2001, it ran."),
        ("Built {{circa|1700}}, used 1701{{ndash}}1790.", "Built c. 1700, used 1701–1790."),
        (
            "Old{{efn|Very.}} mills{{citation needed|date=May}} turn.{{unheard of}} Yes.",
            "Old mills turn. Yes.",
        ),
        ("他用-{zh-hans:网络;zh-hant:網路}-和-{USB}-。-{H|zh-cn:甲;zh-tw:乙}-", "他用网络和USB。"),
    ],
)
def test_a_template_that_stands_for_words_gives_them(wikitext, expected):
    assert prose(wikitext) == expected


@pytest.mark.parametrize(
    "sentence",
    [
        "The {{unheard of|x}} is here.",
        "{{unheard of}} was a ship.",
        "{{unheard of}} Smith was a ship.",
        "It cost {{unheard of}}.",
        "It ran 1850{{unheard of}}1900.",
        "Dr. Lee met J. R. Kim at {{unheard of}} in St. Paul.",
        "Say {{nowrap|a {{unheard of}}}} now.",
        "The {{nihongo||赤線}} is here.",
        "It is {{convert|input=P2046}} wide.",
        "So <math>x^2</math> grows.",
        "See https://example.org for more.",
        "The\n{{unheard of}}\nis here.",
        "The sum\n:<math>x</math>\nis small.",
        "The {{unheard\n|of=1\n}} is here.",
    ],
)
def test_a_sentence_with_a_hole_is_dropped_and_its_neighbours_stay(sentence):
    assert prose(f"It is old. {sentence} We left.").split() == "It is old. We left.".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("Ada (born {{unheard of}} in Ohio) sings.", "Ada sings."),
        ("{{Infobox town\n|a=b\n}}Ada sings.\n{{Navigation}}\nShe left.", "Ada sings.\nShe left."),
        ("他走了。这是{{unheard of}}。她来了。", "他走了。她来了。"),
        ("It won.\n{{start}}\n|-\n3||0||Total||3\n{{end}}\nIt lost.", "It won.\nIt lost."),
    ],
)
def test_a_hole_takes_no_more_with_it_than_it_must(wikitext, expected):
    assert prose(wikitext) == expected


@pytest.mark.parametrize("opener", ["{{a|", "<b ", "<b>", "<br ", "{|\n", "[http://a "])
def test_a_page_that_would_stall_the_parser_is_refused(opener):
    with pytest.raises(BrokenRecordError, match="unclosed"):
        prose("}}</b>" * 10_000 + opener * 10_000)


def test_a_long_page_of_closed_markup_is_parsed():
    assert prose("{{efn|}}<b>[[x]]</b><br><ref name=a/>" * 4000) == " ".join("x" * 4000)


def test_a_wiki_names_its_own_categories():
    head = '<namespace key="4">Wikipedia</namespace><namespace key="14" case="x">Kategorie</namespace>'
    assert prose("Text.[[Kategorie:Katzen|Schlüssel]]", hidden_namespaces(head)) == "Text."
