"""Each smoothing method written out slowly and plainly, sharing no code with the estimator."""

import math
from collections import Counter, defaultdict
from fractions import Fraction

KNESER_NEY = ("kneser-ney", "kneser-ney-backoff")
MODIFIED = ("modified-kneser-ney", "chen-goodman")
INTERPOLATED = ("witten-bell", "kneser-ney", "modified-kneser-ney")


def reference_model(sentences, spec):
    """{n-gram: (log10 probability, log10 back-off weight)}, as `read_arpa` gives it."""
    raw = raw_counts(capped(sentences, spec.vocabulary), spec.order)
    counts = adjusted_counts(raw, spec.order) if spec.smoothing in KNESER_NEY + MODIFIED else raw
    followers = defaultdict(dict)
    for ngram, count in counts.items():
        followers[ngram[:-1]][ngram[-1]] = count
    thresholds = [*spec.prune, *(spec.prune[-1:] or [0]) * spec.order]
    given = spec.vocabulary if isinstance(spec.vocabulary, tuple) else ()
    thresholds[0] *= not given
    discounts = [
        order_discounts([count for ngram, count in counts.items() if len(ngram) == n], spec.smoothing)
        for n in range(1, spec.order + 1)
    ]
    probability, weight = {("<s>",): 1}, {}
    for context in sorted(followers, key=len):
        shares = {
            word: share
            for word, share in own_shares(followers[context], spec.smoothing, discounts[len(context)]).items()
            if raw[(*context, word)] > thresholds[len(context)] or (*context, word) in [("</s>",), ("<unk>",)]
        }
        spare = 1 - sum(shares.values())
        if not context:
            unseen = {"<unk>", *(word for word in given if word not in shares)}
            shares = dict.fromkeys(unseen, 0) | shares
            below = {word: Fraction(1, len(shares)) for word in shares}
        else:
            below = {word: probability[(*context[1:], word)] for word in shares}
        if spec.smoothing in INTERPOLATED:
            shares = {word: share + spare * below[word] for word, share in shares.items()}
            weight[context] = spare
        elif not context:
            shares |= {word: shares[word] + spare / len(unseen) for word in unseen}
        elif sum(below.values()) == 1:
            shares = {word: share / (1 - spare) for word, share in shares.items()}
        else:
            weight[context] = spare / (1 - sum(below.values()))
        probability.update({(*context, word): share for word, share in shares.items()})
    return {ngram: (math.log10(p), math.log10(weight.get(ngram, 1))) for ngram, p in probability.items()}


def capped(sentences, cap):
    frequency = Counter(word for sentence in sentences for word in sentence)
    known = (
        cap if isinstance(cap, tuple) else sorted(frequency, key=lambda word: (-frequency[word], word))[:cap]
    )
    return [[word if word in known else "<unk>" for word in sentence] for sentence in sentences]


def raw_counts(sentences, order):
    raw = Counter()
    for sentence in sentences:
        words = ("<s>", *sentence, "</s>")
        for end in range(2, len(words) + 1):
            raw.update(words[start:end] for start in range(max(end - order, 0), end))
    return raw


def adjusted_counts(raw, order):
    words_before = Counter(ngram[1:] for ngram in raw)
    return {
        ngram: count if len(ngram) == order or ngram[0] == "<s>" else words_before[ngram]
        for ngram, count in raw.items()
    }


def order_discounts(counts, smoothing):
    t = Counter(counts)
    y = Fraction(t[1], t[1] + 2 * t[2]) if t[1] and t[2] else Fraction(1, 2)
    if smoothing in KNESER_NEY:
        return {1: y, 2: y, 3: y}
    if t[1] and t[2] and t[3]:
        found = {k: k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)}
        if all(0 < d < k or (d == k and smoothing in INTERPOLATED) for k, d in found.items()):
            return found
    return {1: Fraction(1, 2), 2: Fraction(1), 3: Fraction(3, 2)}


def own_shares(counts, smoothing, discounts):
    total, types = sum(counts.values()), len(counts)
    if smoothing in KNESER_NEY + MODIFIED:
        return {word: (count - discounts[min(count, 3)]) / total for word, count in counts.items()}
    if smoothing == "ristad":
        kept = Fraction(total * (total + 1) + types * (1 - types), total**2 + total + 2 * types)
        return {word: Fraction(count, total) * kept for word, count in counts.items()}
    return {word: Fraction(count, total + types) for word, count in counts.items()}
