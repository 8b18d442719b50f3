"""Which regions some words mean.

CLIP's scores only compare, so the wanted words compete with everyday ones. A region that suits an everyday word much
better is unknown, and so is an object in which a wanted word never clearly wins.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from pipeline.geometry.graphs import connected
from pipeline.lifting.text import TextEncoder
from pipeline.records import Array
from pipeline.records.labels import NO_LABEL
from pipeline.records.regions import Regions

LOGIT_SCALE = 100  # CLIP's own
SYNONYM = 0.5  # the cosine, about the everyday words' mean, from which a word is no rival
HEAD_START = 1.5  # logits
EVIDENCE, MOST_PER_POINT = 80, 4.0  # an object's points must lead by this many logits in all
SMALL_OBJECT = 150  # points, at which an object's score is halved
PLAINER = dict.fromkeys(("picture", "photo", "image"), "framed picture")  # or every image would show one
STRUCTURE = ("floor", "flooring", "ground"), ("ceiling",), ("wall",)  # the columns of `Regions.structure`


@dataclass(frozen=True)
class Words:
    names: list[str]
    embedding: Array  # (names, C)

    @staticmethod
    def of(names: Sequence[str], encoder: TextEncoder) -> "Words":
        phrases = [re.sub(r"(?i)^(an?|the) ", "", name.replace("_", " ")) for name in names]
        return Words(
            list(names), encoder.describe([PLAINER.get(each.lower().removesuffix("s"), each) for each in phrases])
        )

    def __add__(self, other: "Words") -> "Words":
        return Words(self.names + other.names, np.concatenate([self.embedding, other.embedding]))

    @property
    def structure(self) -> Array:
        """(names, 3): which name a floor, a ceiling or a wall. The noun decides, so a floor lamp is none."""
        nouns = [(re.findall(r"[^\W_]+", name.lower()) or [""])[-1].removesuffix("s") for name in self.names]
        return np.array([[noun in kind for kind in STRUCTURE] for noun in nouns])


@dataclass(frozen=True)
class Matches:
    """For each of S regions, and for each of the groups that they form, best first."""

    label: Array  # (S,) or NO_LABEL
    confidence: Array  # (S,)
    heat: Array  # (names, S) uint8: 128 where a word is level with its best rival
    group: Array  # (S,) 0 for none
    group_label: Array
    group_score: Array


def everyday_words(encoder: TextEncoder) -> Words:
    return Words.of((files("pipeline.words") / "everyday.txt").read_text("utf-8").splitlines(), encoder)


def match(regions: Regions, wanted: Words, others: Words) -> Matches:
    centre = others.embedding.mean(0)
    is_rival = (_unit(others.embedding - centre) @ _unit(wanted.embedding - centre).T).max(1) < SYNONYM
    is_rival &= ~(others.structure & wanted.structure.any(0)).any(1)
    logits = _logits(regions, wanted)
    rival = _logits(regions, others)[:, is_rival].max(1, initial=logits.min() - MOST_PER_POINT)
    known, lead = regions.feature.any(1), logits.max(1) - rival
    label = np.where(known & (lead > -HEAD_START), logits.argmax(1), NO_LABEL)

    roots, group = np.unique(connected(regions.pairs, label), return_inverse=True)
    evidence = np.bincount(group, regions.size * lead.clip(0, MOST_PER_POINT))
    kept = (label[roots] != NO_LABEL) & (evidence >= min(EVIDENCE, regions.size.sum() / 20))
    confidence = kept[group] / (np.exp(logits - logits.max(1, keepdims=True)).sum(1) + np.exp(-lead.clip(-30)))
    size = np.bincount(group, regions.size)
    score = np.bincount(group, regions.size * confidence) / (size + SMALL_OBJECT)
    ranked = np.argsort(-score, kind="stable")[: kept.sum()]
    number = np.zeros(len(roots), np.int32)
    number[ranked] = 1 + np.arange(len(ranked))
    heat = known * 127.5 * (1 + np.tanh((logits.T - rival) / 3))
    return Matches(
        label=np.where(kept[group], label, NO_LABEL).astype(np.int32),
        confidence=confidence.astype(np.float32),
        heat=heat.round().astype(np.uint8),
        group=number[group],
        group_label=label[roots[ranked]].astype(np.int32),
        group_score=score[ranked].astype(np.float32),
    )


def _logits(regions: Regions, words: Words) -> Array:
    return LOGIT_SCALE * regions.feature.astype(np.float32) @ words.embedding.T + regions.structure @ words.structure.T


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
