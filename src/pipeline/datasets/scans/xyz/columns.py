"""Which columns of a text cloud are its position and its colour: by their names, or else by convention."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.datasets.scans.colours import varies
from pipeline.errors import some
from pipeline.records import Array

Triple = tuple[int, ...]  # the numbers of three columns

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254, "usft": 1200 / 3937}
METRES |= dict.fromkeys(("metre", "metres", "meter", "meters"), 1.0) | {"feet": 0.3048, "inches": 0.0254}
# A stem is what three names have in common, such as "pos" for pos_x, pos_y and pos_z.
POSITION_STEM = re.compile(r"p|pts?|xyz|cartesian|world|vertex|(point|pos|position|coord|coordinate|loc|location)s?")
OTHER_VECTOR_STEM = re.compile(r"[ndq]|.*(norm|vel|acc|gyr|mag|rot|orient|scale|dir|std|err).*")
COLOUR_STEM = re.compile(r"rgba?|(diffuse|vertex|point|scalar)?(colou?rs?)?|col|c|f")
SURVEYORS_AXES = (
    ("easting", "east", "e", "x"),
    ("northing", "north", "n", "y"),
    ("elevation", "elev", "height", "up", "z", "h"),
)
NUMBERED = re.compile(r"(?:v|x|c|col|column|field|var)?0*(\d+)")  # what tables call columns that have no name
ROW_NUMBER_NAMES = ("", "index", "unnamed0")
KNOWN_WORD = re.compile(r"n?[xyz]|[rgb]|red|id|index|t|time|timestamp|intensity|range|azimuth|lat|latitude")

NORMAL_TOLERANCE = 0.02  # from unit length
LEAST_SPREAD_SHARE = 0.25  # a colour's channels spread alike; a column that spreads far less or more is something else
RELATED = 0.8  # the channels of a real scene's colour correlate at least this well
UNRELATED = 0.5  # a column that correlates less with such channels is not one of them
LOWEST_COLOUR = -0.1  # at the first percentile; a little below 0 is an overshoot
SAMPLE_ROWS = 10_000
FEWEST_NUMBERED_ROWS = 8


@dataclass(frozen=True)
class Name:
    plain: str  # in lower case, without its unit or punctuation
    metres: float | None

    @staticmethod
    def of(cell: str) -> "Name":
        """Brackets hold a component, as in pos[0], or else a remark such as a unit."""
        text = re.sub(r"[\[(]([0-3xyz])[\])]", r"\1", cell.lower())
        unit = re.search(r"[\[(]\s*(\w+)\s*[\])]|(?<=[a-z0-9])[_ /](mm|cm|m|ft)$", text)
        text = re.sub(r"\(.*?\)|\[.*?\]|(?<=[a-z0-9])[_ /](mm|cm|m|ft)$", "", text)
        return Name(re.sub(r"[\W_]", "", text), METRES.get(unit[1] or unit[2]) if unit else None)


def named_positions(names: Sequence[str]) -> Triple | None:
    """Plain x, y and z come first, then names that say "position", then any other vector that could be one."""
    lettered = _triples(names, ("x", "y", "z"))
    numbered = _numbered_triples(names)
    ranks = [
        [triple for stem, triple in lettered if not stem],
        [triple for stem, triple in lettered + numbered if POSITION_STEM.fullmatch(stem)],
        _surveyors_triples(names),
        [triple for stem, triple in lettered if not OTHER_VECTOR_STEM.fullmatch(stem)],
    ]
    best = next(filter(None, ranks), [])
    if len(best) > 1 or (best and any(names.count(names[column]) > 1 for column in best[0])):
        rivals = [names[column] for triple in best for column in triple]
        raise ValueError(f"more than one set of its columns could be the position ({some(rivals, 9)})")
    return best[0] if best else None


def named_colour(names: Sequence[str]) -> Triple | None:
    spelled = _triples(names, ("red", "green", "blue")) + _triples(names, ("r", "g", "b"))
    numbered = [(stem, triple) for stem, triple in _numbered_triples(names) if len(stem) > 2]
    return next((triple for stem, triple in spelled + numbered if COLOUR_STEM.fullmatch(stem)), None)


def are_only_numbered(names: Sequence[str]) -> bool:
    """Whether a header is 0, 1, 2 as in pandas or V1, V2, V3 as in R, perhaps after a column of row numbers."""
    numbers = [NUMBERED.fullmatch(name) for name in names[names[0] in ROW_NUMBER_NAMES :]]
    counted = [int(number[1]) for number in numbers if number]
    return len(counted) == len(numbers) >= 3 and counted == list(range(counted[0], counted[0] + len(counted)))


def counts_rows(column: Array) -> bool:
    return len(column) >= FEWEST_NUMBERED_ROWS and column[0] % 1 == 0 and bool((np.diff(column) == 1).all())


def conventional_colour(extra: Sequence[Array], is_pts: bool) -> Triple | None:
    """Among the nameless columns after x, y and z: the three in a row that can be a colour, if only one run can."""
    if len(extra) < 3:
        return None
    sample = np.nan_to_num(np.stack([column[:: len(column) // SAMPLE_ROWS + 1] for column in extra], 1))
    runs = [tuple(range(first, first + 3)) for first in range(len(extra) - 2)]
    normal = next((set(run) for run in runs if _is_normal(sample[:, run])), set())
    runs = [run for run in runs if not normal & set(run) and _can_be_colour(sample[:, run])]
    if len(runs) > 1 and is_pts and (1, 2, 3) in runs:  # the format's own layout is x y z intensity r g b
        return 1, 2, 3
    if len(runs) > 1 and varies(sample):
        runs = [run for run in runs if _spread_alike(sample[:, run])] or runs
        correlation = {run: _least_correlation(sample[:, run]) for run in runs}
        if max(correlation.values()) > RELATED:
            runs = [run for run in runs if correlation[run] > UNRELATED]
        if len(runs) > 1:
            choices = " or ".join(f"{run[0] + 1} to {run[2] + 1}" for run in runs)
            raise ValueError(f"of the nameless columns after x, y and z, the colour could be {choices}")
    return runs[0] if runs else None


def _triples(names: Sequence[str], components: Sequence[str]) -> list[tuple[str, Triple]]:
    """The stem and the columns of every three names that differ only in these components."""
    found = []
    for name in dict.fromkeys(names):
        for place in re.finditer(components[0], name):
            before, after = name[: place.start()], name[place.end() :]
            siblings = [before + component + after for component in components]
            if all(sibling in names for sibling in siblings):
                found.append((before + after, tuple(map(names.index, siblings))))
    return found


def _numbered_triples(names: Sequence[str]) -> list[tuple[str, Triple]]:
    """Components count from 0, or from 1 where there is no 0."""
    return list((dict(_triples(names, ("1", "2", "3"))) | dict(_triples(names, ("0", "1", "2")))).items())


def _surveyors_triples(names: Sequence[str]) -> list[Triple]:
    columns = [next((names.index(name) for name in axis if name in names), -1) for axis in SURVEYORS_AXES]
    return [] if -1 in columns else [tuple(columns)]


def _is_normal(values: Array) -> bool:
    """Normals have unit length, or none where they could not be estimated."""
    length = np.linalg.norm(values, axis=1)
    return bool(length.any() and (np.abs(length[length > 0] - 1) < NORMAL_TOLERANCE).all())


def _can_be_colour(values: Array) -> bool:
    is_whole = not (values % 1).any()
    return bool(
        np.quantile(values, 0.01, axis=0).min() >= LOWEST_COLOUR and values.max() <= (65535 if is_whole else 256)
    )


def _least_correlation(values: Array) -> float:
    return float(np.corrcoef(values.T).min()) if np.ptp(values, axis=0).all() else 0.0


def _spread_alike(values: Array) -> bool:
    spread = np.ptp(values, axis=0)
    return bool(spread.min() > LEAST_SPREAD_SHARE * spread.max())
