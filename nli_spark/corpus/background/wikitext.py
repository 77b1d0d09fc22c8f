"""The running prose of a wiki page: no tables, notes, pictures, lists or headings.

A dump does not expand templates. The common ones that stand for words give those words, and footnotes give
nothing. Any other leaves a _HOLE, and a sentence with a hole is dropped.
"""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from mwparserfromhell import nodes, parse
from mwparserfromhell.definitions import is_single
from mwparserfromhell.parser import ParserError
from mwparserfromhell.wikicode import Wikicode

# Marks that XML cannot hold.
_LIST_MARK = "\0"
_HOLE = "\1"
_BLOCK = "\2"  # a template of several lines: a box where it starts a line, and otherwise a hole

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
_MEDIA = re.compile(r"\.(jpe?g|png|gif|svg|tiff?|webp|og[gva]|webm|wav|mid|pdf|djvu)\s*$", re.IGNORECASE)
_OTHER_LANGUAGE = re.compile(r"([a-z]{2,3}(-[a-z]+)*|simple):")
_ENGLISH_NAMESPACES = frozenset({"file", "image", "category"})
_LEFT_OVER_MARKUP = re.compile(
    rf"^{_HOLE}* ?[|!]|^\{{\||\|\||(col|row)span ?=|\{{\{{|\}}\}}|\[\[|\]\]|</?[a-z]+( [^<>]*)?>|{_LIST_MARK}"
)
# Some wikis spell a word for each script, as in -{zh-hans:软件;zh-hant:軟體}-. The first serves.
_VARIANTS = re.compile(r"-\{(?:([A-Z-])\|)?(?: *[a-z-]+:([^;{}]*)[^{}]*|([^{}]*))\}-")
_STYLE = re.compile(r"''+|__[A-Z]+__")
# What is left of a bracket that held only templates, or began with them: "Paris ( ; ) is".
_EMPTY_BRACKETS = re.compile(r" ?\([ ,;]*\)|(?<=\()[ ,;]+")
_HIDDEN_NAMESPACE = re.compile(r'<namespace key="(?:6|14)"[^<>]*>([^<>]+)<')

# Footnotes, editors' remarks, and what shows outside the text.
_NOTE = re.compile(
    r"(efn|sfn|refn|ref|note)(p|m|np|-\w+| label)?|rp?|#tag:ref|cn|fact|[\w ]+ needed|clarify|dubious|vague"
    r"|who|whom|by whom|when|which|where|why|dead link|failed verification|anchor|-|clear|infobox.*"
    r"|short description|use \w+ \w+|pp(-[\w-]+)?|good article|featured article|italic title"
)
_FIXED = {
    **dict.fromkeys(("ndash", "en dash", "--"), "–"),
    **dict.fromkeys(("mdash", "em dash", "mdashb"), "—"),
    **dict.fromkeys(("snd", "snds", "spnd", "spaced ndash", "spaced en dash"), " – "),
    **dict.fromkeys(("nbsp", "space", "spaces", "thinsp"), " "),
    **{mark: mark for mark in ("'", "'s", "=", "' \"", "\" '")},
    "nbhyph": "-",
}
# Which argument a template shows.
_SHOWN_ARGUMENT = {
    **dict.fromkeys(("nowrap", "nobr", "nihongo", "small", "big", "em", "strong", "abbr", "sic"), "1"),
    **dict.fromkeys(("ill", "interlanguage link", "smallcaps", "sc", "vanchor", "visible anchor"), "1"),
    **dict.fromkeys(("lang", "langx", "wikt-lang"), "2"),
}
_NUMBER = re.compile(r"[-−+]?[\d.,/+]*\d")
_RANGE_WORDS = {"-": "–", "–": "–", "to(-)": " to ", "and(-)": " and ", "x": " by ", "+/-": " ± "}
_RANGE_WORDS |= {word: f" {word} " for word in ("to", "and", "or", "by", "×", "±")}

_CLOSERS = "\"'”’»)\\]」』"
_MARKS = ".!?。！？।؟"
_AFTER_A_SENTENCE = re.compile(rf"([{_MARKS}][{_CLOSERS}]*){_HOLE}+(?= |$)")
_ASIDE = re.compile(rf" ?[(（](?=[^()（）]*{_HOLE})[^()（）]*+[)）]")
_SENTENCE_END = re.compile(rf"[.!?][{_CLOSERS}]* |[。！？।؟][{_CLOSERS}]* ?")
_ENDS_A_SENTENCE = re.compile(rf"[{_MARKS}][{_CLOSERS}]*$")
# It errs towards abbreviations, which at worst drops a sound sentence with its neighbour.
_ABBREVIATION = re.compile(r"\b(\w|[A-Z][a-z]{1,2}|Prof|Capt|\d\d|ca|cf|vs|pp|al|etc|bzw|approx)\. $")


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
    whole = _without_holes(_HOLE if _LEFT_OVER_MARKUP.search(line) else line for line in lines)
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
            return _template_text(node, namespaces)
        case nodes.Tag():
            return _tag_text(node, namespaces)
        case nodes.ExternalLink(title=title) if title:
            return _shown(title, namespaces)
        case nodes.Argument() | nodes.ExternalLink(brackets=False):
            return _HOLE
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
        return _HOLE
    if name in _NOT_PROSE_TAGS:
        return ""
    return _shown(tag.contents, namespaces) if tag.contents else " " * (name == "br")


def _template_text(template: nodes.Template, namespaces: frozenset[str]) -> str:
    def shown(code: Wikicode) -> str:
        return _shown(code, namespaces).strip()

    def argument(key: str) -> str:
        return (shown(template.get(key).value) if template.has(key) else "") or _HOLE

    name = " ".join(str(template.name).replace("_", " ").lower().split())
    if name in _FIXED:
        return _FIXED[name]
    if _NOTE.fullmatch(name):
        return ""
    if name in _SHOWN_ARGUMENT or name.startswith("lang-"):
        return argument(_SHOWN_ARGUMENT.get(name, "1"))
    if name in ("transl", "transliteration", "tlit"):
        return argument("3" if template.has("3") else "2")
    if name.startswith("formatnum:"):
        return shown(template.name).partition(":")[2].strip() or _HOLE
    if name in ("convert", "cvt"):
        return _measure([shown(param.value) for param in template.params if not param.showkey])
    if name in ("circa", "c."):
        return f"c. {argument('1')}" if template.has("1") else "c."
    if name == "as of" and not (template.has("alt") or template.has("bare") or template.has("since")):
        return f"{'as' if template.has('lc') else 'As'} of {argument('1')}"
    return _BLOCK if "\n" in str(template) else _HOLE


def _measure(arguments: list[str]) -> str:
    """The measure as it was given, such as "3 to 5 m" or "6 ft 2 in", without its conversion."""
    if len(arguments) < 2 or not _NUMBER.fullmatch(arguments[0]):
        return _HOLE
    text, word, *rest = arguments
    while len(rest) >= 2 and _NUMBER.fullmatch(rest[0]):
        text += _RANGE_WORDS.get(word, f" {word} ") + rest[0]
        _, word, *rest = rest
    return f"{text} {word}"


def _without_holes(lines: Iterable[str]) -> Iterator[str]:
    """Each line without its sentences that have a hole. A hole in brackets takes only the brackets."""
    for line in _rejoined(lines):
        if _HOLE in line:
            line = _ASIDE.sub("", _AFTER_A_SENTENCE.sub(r"\1", line))
            line = "".join(sentence for sentence in _sentences(line) if _HOLE not in sentence)
        yield line.strip()


def _rejoined(lines: Iterable[str]) -> Iterator[str]:
    """A sentence may run across a hole that has a line of its own, as a formula does."""
    pending: list[str] = []
    for line in lines:
        line = line.lstrip(f"{_BLOCK} ").replace(_BLOCK, _HOLE)
        last = pending[-1] if pending else ""
        is_finished = _ENDS_A_SENTENCE.search(last[-8:])
        runs_into_hole = line.startswith(_HOLE) and last[-1:] not in ("", _HOLE) and not is_finished
        runs_out_of_hole = last.endswith(_HOLE) and line[:1].islower()
        if not (runs_into_hole or runs_out_of_hole):
            yield " ".join(pending)
            pending = []
        pending.append(line)
    yield " ".join(pending)


def _sentences(line: str) -> Iterator[str]:
    start = 0
    for found in _SENTENCE_END.finditer(line):
        end = found.end()
        if not (line[end : end + 1].islower() or _ABBREVIATION.search(line[max(end - 12, 0) : end])):
            yield line[start:end]
            start = end
    yield line[start:]
