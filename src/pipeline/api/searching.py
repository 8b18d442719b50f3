"""Finding things in a labelled scan by words, from the features that `segment` kept."""

import logging
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from pipeline.api.display import Display, Found
from pipeline.api.result_folder import result_files
from pipeline.errors import InputError
from pipeline.geometry.boxes import Box, fit_box, members_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Match:
    score: float
    box: Box
    object: Found | None  # the row of objects.csv that holds most of it, if any does


def query(folder: str | PathLike[str], text: str) -> list[Match]:
    """What matches `text`, best first; empty if nothing does. The folder's page then opens on the query's heat."""
    display = Display.load(Path(folder))
    text = " ".join(text.split())
    index, cloud = display.index, display.cloud
    if not text:
        raise InputError('The query is empty. Name something, such as "a red cabinet".')
    if index is None:
        raise InputError(f"{folder} was made with --no-search. Run `scenelift segment` without it.")

    from pipeline.devices import choose_backend  # torch is slow to import, so a slip is caught first
    from pipeline.lifting.text import TextEncoder
    from pipeline.words.matching import Words, match

    wanted = Words.of([text], TextEncoder(index.encoder, choose_backend("cpu", "fp32")))
    found = match(index.regions, wanted, Words(index.rivals, index.embedding))
    try:
        with result_files(Path(folder)).replacing(and_the_rest=False) as draft:
            display.write_page(draft, [(text, found.heat[0])])
    except (InputError, OSError) as error:
        log.warning("The page is left as it is, and does not show this query: %s", error)
    objects = {each.number: each for each in display.facts.objects}
    matches = []
    for members, score in zip(members_of(found.group[index.regions.region]), found.group_score, strict=False):
        if len(members):
            shares = np.bincount(cloud.instance[members]) / len(members)
            holder = objects.get(int(shares.argmax())) if shares.max() > 0.5 else None
            matches.append(Match(float(score), fit_box(cloud.xyz[members], cloud.axes, cloud.origin), holder))
    return matches
