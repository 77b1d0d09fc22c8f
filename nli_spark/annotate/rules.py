"""Where Spark NLP ends a sentence and what it takes as a token, as Java regular expressions.

Its stock rules are slow, stall on some texts, end a sentence at every semicolon, and leave "don't" whole,
which no treebank does. These follow Universal Dependencies, and take time linear in a text's length.
"""

# Words whose full stop ends no sentence.
_ABBREVIATIONS = {
    "en": "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Gov|Sen|Rev|Col|Lt|Capt|Fig|Vol|vol|vs|cf|ca|al|pp|p|v|c",
    "de": "Dr|Prof|Hr|Fr|Nr|Str|St|Tel|bzw|ca|evtl|ggf|inkl|vgl|sog|z|d|u",
    "es": "Sr|Sra|Srta|Dr|Dra|Prof|Ud|Uds|EE|pág|p",
    "fr": "Mme|Mlle|MM|Dr|St|cf|p",
    "it": "Sig|sig|Dott|dott|Prof|prof|Egr|Gent|Spett|Dr|pag|es",
}
_COMMON_ABBREVIATIONS = "Dr|Prof"
_ELIDING_LANGUAGES = {"ca", "fr", "it"}
_LANGUAGES_WITH_DOTTED_ORDINALS = {"cs", "da", "de", "fi", "hr", "hu", "nb", "no", "pl", "sk", "sl", "tr"}

# Soft hyphens and joiners stay inside a word. Kana and Han characters, written with no spaces, stand alone.
_LETTER = r"[\p{L}\p{M}\p{N}\u00AD\u200C\u200D&&[^\u3040-\u30FF\u3400-\u9FFF]]"
_APOSTROPHE = "['’´`]"
_CLOSERS = r"""["'”’»“)\]]{0,3}"""
_CLITIC = rf"(?i:{_APOSTROPHE}(?:s|m|d|ll|re|ve))(?!{_LETTER})"
_NEGATION = rf"(?i:n{_APOSTROPHE}t)(?!{_LETTER})"
_SYMBOL = r"(?:[\x{1F1E6}-\x{1F1FF}]{2}|\S)(?:[\p{M}\x{1F3FB}-\x{1F3FF}]|\u200D\p{So}){0,12}"


def sentence_end(language: str) -> str:
    """Matches a sentence's last marks. It starts with the mark, so that other characters cost one test."""
    ordinal = r"|\d{1,2}" if language in _LANGUAGES_WITH_DOTTED_ORDINALS else ""
    no_abbreviation = rf"(?<!(?:^|[ (])(?:{_abbreviations(language)}{ordinal})\.)"
    after_mark = [
        rf"(?<![.!?…].)[.!?…]*+{_CLOSERS}(?= ++[^\p{{Ll}},;:]){no_abbreviation}",
        # Learners also go on in lower case, or with no space.
        rf"(?<=[\p{{L}} ]{{2}}[.!?])(?= ++\p{{Ll}})(?<!etc\.){no_abbreviation}",
        rf"(?<=\p{{Ll}}{{2}}[.!?])(?=\p{{Lu}}\p{{Ll}}){no_abbreviation}",
        r"(?<=[。！？।؟])[。！？」』”]*+",
    ]
    return f"[.!?…。！？।؟](?:{'|'.join(after_mark)})"


def token(language: str) -> str:
    """Matches each token of a sentence. Every character but the space is in one."""
    inner_mark = rf"(?:[.@_]|(?!{_CLITIC}){_APOSTROPHE}|(?<=\d)[,:/](?=\d))"
    word = rf"{_LETTER}++(?:{inner_mark}{_LETTER}++){{0,12}}+"
    particular = []
    if language == "en":
        particular = [rf"[a-zA-Z]{{1,6}}(?={_NEGATION})", _NEGATION]
    if language in _ELIDING_LANGUAGES:
        particular = [rf"\p{{L}}{{1,7}}{_APOSTROPHE}(?=\p{{L}})"]
    return "|".join(
        [
            r"[a-zA-Z]{2,}+(?=[ ,]|$)",  # most tokens, found at once
            r"""https?://[^ ]*[^ .,;:!?"')\]>]""",
            rf"(?:{_abbreviations(language)})\.(?= )",
            *particular,
            word,
            f"(?={_CLITIC})(?<={_LETTER}){_CLITIC}",
            r"[.!?]++|-++|\*++|_++|=++",
            _SYMBOL,
        ]
    )


def _abbreviations(language: str) -> str:
    """The listed ones, an initial but "I", and such as "e.g" and "U.S.A", without the last full stop."""
    listed = _ABBREVIATIONS.get(language, _COMMON_ABBREVIATIONS)
    return rf"{listed}|[\p{{Lu}}&&[^I]]|\p{{L}}\.\p{{L}}|\p{{L}}\.\p{{L}}\.\p{{L}}"
