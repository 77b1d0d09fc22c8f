import pytest

from nli_spark.corpus.background.records import BrokenRecordError
from nli_spark.corpus.background.wikitext import hidden_namespaces, prose


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("'''Ada''' is a ''[[town]]'' of [[Ohio (state)|Ohio]]s.", "Ada is a town of Ohios."),
        ('One.<ref name="a/b" /> Two.<ref>{{cite|x}}</ref> Three.<!-- hidden -->', "One. Two. Three."),
        ("Open.<ref>never closed\n\nNext.<ref>note</ref>", "Next."),
        ("{{Infobox|a={{b|''c}}\n|d=e\n}}\nText.", "Text."),
        ('Before.\n{| class="wikitable"\n|-\n! Head\n|-\n| Cell\ngoes on\n|}\nAfter.', "Before.\nAfter."),
        ("{{table start}}\n|-\n| Cell\n|}\nAfter.", "After."),
        ("<table><tr><td>Cell</td></tr></table>Text <math>x^2</math>here.", "Text here."),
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


@pytest.mark.parametrize("opener", ["{{a|", "<b ", "<b>", "<br ", "{|\n", "[http://a "])
def test_a_page_that_would_stall_the_parser_is_refused(opener):
    with pytest.raises(BrokenRecordError, match="unclosed"):
        prose("}}</b>" * 10_000 + opener * 10_000)


def test_a_long_page_of_closed_markup_is_parsed():
    assert prose("{{a|}}<b>[[x]]</b><br><ref name=a/>" * 4000) == " ".join("x" * 4000)


def test_a_wiki_names_its_own_categories():
    head = '<namespace key="4">Wikipedia</namespace><namespace key="14" case="x">Kategorie</namespace>'
    assert prose("Text.[[Kategorie:Katzen|Schlüssel]]", hidden_namespaces(head)) == "Text."
