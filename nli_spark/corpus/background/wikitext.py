"""The running prose of a wiki page: no templates, tables, notes, pictures, lists or headings."""

import html
import re
from collections import Counter

from mwparserfromhell import nodes, parse
from mwparserfromhell.definitions import is_single
from mwparserfromhell.parser import ParserError
from mwparserfromhell.wikicode import Wikicode

from nli_spark.corpus.background.templates import HOLE, template_text, without_holes

# The parser reads to the end of the page for each unclosed bracket or tag, and cannot be interrupted.
# This bounds their number times the page's length, which keeps the worst page to about half a minute.
_MOST_REREAD_CHARACTERS = 100_000_000
_BRACKET = re.compile(r"\{\{|\}\}|\{\||\|\}(?!\})|\[|\]|<(/?)([a-zA-Z]\w*+)(?:[^<>]*+(>))?")
_OPENER_OF = {"}}": "{{", "|}": "{|", "]": "["}

# Notes and comments are most of a page's markup, so cutting them first saves most of the parsing.
_NOTES = re.compile(
    r"<!--.*?(?:-->|\Z)|<ref\b[^<>]*/\s*>|<ref\b[^<>]*>(?:[^<]|<(?!/?ref\b))*+</ref\s*>",
    re.DOTALL | re.IGNORECASE,
)
_NOT_PROSE_TAGS = frozenset(
    """table tr td th ref references gallery imagemap timeline graph templatestyles section indicator
    mapframe maplink templatedata inputbox categorytree includeonly ul ol dl""".split()  # noqa: SIM905
)
_UNREADABLE_TAGS = frozenset({"math", "chem", "ce", "hiero", "score", "pre", "source", "syntaxhighlight"})
_LIST_TAGS = frozenset({"li", "dt", "dd"})
_LIST_MARK = "\0"  # which XML cannot hold
_MEDIA = re.compile(r"\.(jpe?g|png|gif|svg|tiff?|webp|og[gva]|webm|wav|mid|pdf|djvu)\s*$", re.IGNORECASE)
_OTHER_LANGUAGE = re.compile(r"([a-z]{2,3}(-[a-z]+)*|simple):")
_ENGLISH_NAMESPACES = frozenset({"file", "image", "category"})
_LEFT_OVER_MARKUP = re.compile(
    rf"^{HOLE}* ?[|!]|^\{{\||\|\||(col|row)span ?=|\{{\{{|\}}\}}|\[\[|\]\]|</?[a-z]+( [^<>]*)?>|{_LIST_MARK}"
)
# Some wikis spell a word for each script, as in -{zh-hans:软件;zh-hant:軟體}-. The first serves.
_VARIANTS = re.compile(r"-\{(?:([A-Z-])\|)?(?: *[a-z-]+:([^;{}]*)[^{}]*|([^{}]*))\}-")
_STYLE = re.compile(r"''+|__[A-Z]+__")
# What is left of a bracket that held only templates, or began with them: "Paris ( ; ) is".
_EMPTY_BRACKETS = re.compile(r" ?\([ ,;]*\)|(?<=\()[ ,;]+")
_HIDDEN_NAMESPACE = re.compile(r'<namespace key="(?:6|14)"[^<>]*>([^<>]+)<')


class BrokenRecordError(Exception):
    """Its message is the cause, by which such records are counted."""


def hidden_namespaces(start_of_dump: str) -> frozenset[str]:
    """This wiki's words for File and Category, whose links do not show in the text."""
    return frozenset(html.unescape(name).casefold() for name in _HIDDEN_NAMESPACE.findall(start_of_dump))


def prose(wikitext: str, namespaces: frozenset[str] = frozenset()) -> str:
    """A paragraph a line."""
    wikitext = _NOTES.sub("", wikitext)
    if _unclosed(wikitext) * len(wikitext) > _MOST_REREAD_CHARACTERS:
        raise BrokenRecordError("too many unclosed brackets")
    try:
        # One unbalanced '' would make the parser give up on the template or table around it.
        code = parse(wikitext, skip_style_tags=True)
        text = _STYLE.sub("", _shown(code, namespaces | _ENGLISH_NAMESPACES))
    except (ParserError, RecursionError):
        raise BrokenRecordError("markup that cannot be parsed") from None
    lines = (" ".join(line.split()) for line in _VARIANTS.sub(_first_variant, text).split("\n"))
    whole = without_holes(HOLE if _LEFT_OVER_MARKUP.search(line) else line for line in lines)
    return "\n".join(_EMPTY_BRACKETS.sub("", line) for line in whole if any(map(str.isalpha, line)))


def _first_variant(found: re.Match[str]) -> str:
    is_hidden_rule = found[1] in ("H", "T", "-")
    return "" if is_hidden_rule else found[2] or found[3] or ""


def _unclosed(wikitext: str) -> int:
    still_open = Counter[str]()
    for found in _BRACKET.finditer(wikitext):
        mark, slash, tag, tag_end = found[0], *found.groups()
        if tag_end and (mark.endswith("/>") or is_single(tag)):
            continue
        kind = tag.lower() if tag else _OPENER_OF.get(mark, mark)
        still_open[kind] = max(0, still_open[kind] + (-1 if slash or mark in _OPENER_OF else 1))
    return still_open.total()


def _shown(code: Wikicode, namespaces: frozenset[str]) -> str:
    return "".join(_node_text(node, namespaces) for node in code.nodes)


def _node_text(node: nodes.Node, namespaces: frozenset[str]) -> str:
    match node:
        case nodes.Text():
            return str(node.value)
        case nodes.HTMLEntity():
            return html.unescape(str(node))
        case nodes.Wikilink():
            return _link_text(node, namespaces)
        case nodes.Template():
            return template_text(node, lambda code: _shown(code, namespaces).strip())
        case nodes.Tag():
            return _tag_text(node, namespaces)
        case nodes.ExternalLink(title=title) if title:
            return _shown(title, namespaces)
        case nodes.Argument() | nodes.ExternalLink(brackets=False):
            return HOLE
    return ""


def _link_text(link: nodes.Wikilink, namespaces: frozenset[str]) -> str:
    target = str(link.title).strip()
    prefix, colon, _ = target.partition(":")
    if colon and (prefix.strip().casefold() in namespaces or _MEDIA.search(target)):
        return ""
    if link.text:
        return _shown(link.text, namespaces)
    return "" if _OTHER_LANGUAGE.match(target) else _shown(link.title, namespaces).lstrip(":")


def _tag_text(tag: nodes.Tag, namespaces: frozenset[str]) -> str:
    name = str(tag.tag).strip().lower()
    if name in _LIST_TAGS:
        return _LIST_MARK
    if name in _UNREADABLE_TAGS:
        return HOLE
    if name in _NOT_PROSE_TAGS:
        return ""
    return _shown(tag.contents, namespaces) if tag.contents else " " * (name == "br")
