"""The Cambridge FCE scripts: a writer a file, with two answers whose errors are marked and corrected."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.storage.location import Location

MAX_XML_BYTES = 16 * 2**20
# Stands where the examiner added something. XML cannot hold this character.
_GAP = "\0"
# The spaces that were there only to part an added word from its neighbour.
_GAP_BEFORE_PUNCTUATION = re.compile(rf"""(?<![ {_GAP}])[ {_GAP}]*{_GAP}(?=[.,;:!?)\]]|["'”’](?!\w))""")
_GAP_AFTER_OPENING = re.compile(rf"""((?:^| )["'“‘]|[(\[]){_GAP}[ {_GAP}]*""")


class Fce(Layout):
    name = "fce"
    companions = r"outliers/|prompts/|FCE_examiners_scores\.txt$"
    pattern = re.compile(r"/dataset/(?!outliers/)(?P<script>(?P<sitting>[^/]+_\d{4}_\d+)/[^/]+)\.(?i:xml)$")

    def read(self, file: Location, path: Path, encoding: str) -> Iterator[Essay]:
        found, learner = self.match(file), _parse(path)
        answers = [answer for answer in learner.iterfind("head/text/*") if answer.tag.startswith("answer")]
        if not answers:
            raise UnreadableError("it has no learner/head/text/answer1. Restore or remove the file")
        for number, answer in enumerate(answers, 1):
            question = answer.findtext("question_number")
            yield Essay(
                id=f"{found['script']}-{answer.tag}",
                text="\n".join(map(_as_written, answer.iterfind("coded_answer/p"))),
                l1=learner.findtext("head/candidate/personnel/language"),
                author=found["script"],
                # Each sitting of the exam numbers its own questions.
                prompt=question and f"{found['sitting']}-{question.strip()}",
                proficiency=_band(answer.findtext("exam_score")),
                row=number,
            )


def _parse(path: Path) -> Element:
    if path.stat().st_size > MAX_XML_BYTES:
        raise UnreadableError(
            f"it is larger than {MAX_XML_BYTES >> 20} MiB, so it is no FCE script. Remove it"
        )
    try:
        return ElementTree.parse(path).getroot()
    except DefusedXmlException as error:
        raise UnreadableError("it declares XML entities, which are never expanded. Remove them") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UnreadableError(f"it is not well-formed XML ({error}). Restore the file") from error


def _band(exam_score: str | None) -> str | None:
    """A mark such as 3.2 is the second step of band 3, of the bands 0 to 5."""
    band = re.match(r"\s*(\d)(?!\d)", exam_score or "")
    return band[1] if band else None


def _as_written(paragraph: Element) -> str:
    """Without the corrections, and without spaces that would show where they were."""
    for correction in list(paragraph.iter("c")):
        correction.text = None
        del correction[:]
    for error in list(paragraph.iter("NS")):
        if not "".join(error.itertext()).strip(f" {_GAP}"):
            error.text = (error.text or "") + _GAP
    text = " ".join("".join(paragraph.itertext()).split())
    text = _GAP_AFTER_OPENING.sub(r"\1", _GAP_BEFORE_PUNCTUATION.sub("", text))
    return " ".join(text.replace(_GAP, "").split())
