"""Make the texts that the language-model benchmarks read.

python -m benchmarks.lm_text wikipedia WIKIEXTRACTOR_FOLDER wiki.txt
python -m benchmarks.lm_text europarl EUROPARL_PARQUET_FOLDER europarl.txt
cat europarl.txt wiki.txt > words.txt
python -m benchmarks.lm_text characters wiki.txt characters.txt --tokens 10000000
python -m benchmarks.lm_text generated wiki.txt large.txt --tokens 100000000
python -m benchmarks.lm_text prose wiki.txt prose.txt --tokens 116000000
"""

import argparse
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_TOKEN = re.compile(r"\w+|[^\w\s]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
# lmplz miscounts the n-grams of the last new word, unless that word occurs once.
LAST_LINE = "the-last-word-occurs-once"
_JUMP, _LEAP, _COINED = 0.25, 0.15, 0.12
_RARE = 3
_SPACE_BEFORE_MARK = re.compile(r" (?=[.,;:!?)])")
_SENTENCES_IN_PARAGRAPH = 20


def wikipedia(folder: Path) -> Iterator[str]:
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        lines = file.read_text("utf-8").split("\n")
        yield from tokenized(line for line in lines if not line.startswith(("<doc", "</doc")))


def europarl(folder: Path) -> Iterator[str]:
    for speech in pq.read_table(folder, columns=["text"])["text"].to_pylist():
        yield from tokenized(speech.split("\n"))


def tokenized(paragraphs: Iterable[str]) -> Iterator[str]:
    sentences = (sentence for paragraph in paragraphs for sentence in _SENTENCE_END.split(paragraph))
    return filter(None, (" ".join(_TOKEN.findall(sentence)) for sentence in sentences))


def characters(lines: Iterable[str]) -> Iterator[str]:
    return (" ".join(line.replace(" ", "_")) for line in lines)


def generated(lines: list[str], seed: int = 0) -> Iterator[str]:
    """Endless text whose n-grams and vocabulary keep growing.

    Walkers copy the real text, and now and then jump to another place that has the same word, or leap to
    any place, which makes new bigrams. Some rare words get a number attached, which coins new ones.
    """
    encoded = pa.array(" \n ".join([*lines, ""]).split(" ")[:-1]).dictionary_encode()
    words, random = encoded.indices.to_numpy(), np.random.default_rng(seed)
    frequency, places = np.bincount(words), np.argsort(words, kind="stable")
    first_place = np.cumsum(frequency) - frequency
    while True:
        walkers, steps = random.integers(len(words), size=500), []
        for _ in range(2000):
            steps.append(word := words[walkers])
            elsewhere = places[first_place[word] + random.integers(frequency[word])]
            anywhere, chance = random.integers(len(words), size=len(word)), random.random(len(word))
            moved = np.select([chance < _LEAP, chance < _LEAP + _JUMP], [anywhere, elsewhere], walkers)
            walkers = (moved + 1) % len(words)
        walked = np.stack(steps, axis=1).ravel()
        coined = (frequency[walked] <= _RARE) & (random.random(len(walked)) < _COINED)
        numbers = pa.array(random.integers(1000, size=len(walked)), mask=~coined).cast(pa.string())
        tokens = pc.binary_join_element_wise(encoded.dictionary.take(walked), numbers.fill_null(""), "")
        yield from filter(None, map(str.strip, " ".join(tokens.to_pylist()).split("\n")))


def prose(lines: Iterator[str]) -> Iterator[str]:
    """Paragraphs of a few sentences, with no space before a mark, as a tokenizer would meet them."""
    while True:
        yield _SPACE_BEFORE_MARK.sub("", " ".join(islice(lines, _SENTENCES_IN_PARAGRAPH)))


def write(lines: Iterable[str], file: Path, tokens: float = float("inf")) -> None:
    with file.open("w", encoding="utf-8") as text:
        for line in lines:
            print(line, file=text)
            tokens -= line.count(" ") + 1
            if tokens <= 0:
                break
        print(f"{LAST_LINE}-in-{file.stem}", file=text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["wikipedia", "europarl", "characters", "generated", "prose"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--tokens", type=int, default=10**8)
    given = parser.parse_args()
    if given.kind == "wikipedia":
        lines = wikipedia(given.source)
    elif given.kind == "europarl":
        lines = europarl(given.source)
    else:
        source = given.source.read_text("utf-8").split("\n")[:-2]
        lines = characters(source) if given.kind == "characters" else generated(source)
        lines = prose(lines) if given.kind == "prose" else lines
    write(lines, given.target, given.tokens)


if __name__ == "__main__":
    main()
