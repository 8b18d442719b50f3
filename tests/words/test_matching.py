"""Each word has an axis of its own, so a region's logits can be written down."""

import numpy as np
import pytest

from pipeline.errors import InputError
from pipeline.records.labels import NO_LABEL, Truth
from pipeline.records.regions import Regions
from pipeline.scoring.semantic import confusion
from pipeline.settings.validation import validated
from pipeline.settings.words import WordsSettings
from pipeline.words.labelling import label_by_words
from pipeline.words.matching import Words, match

AXES = ["chair", "table", "lamp", "floor", "box", "plant", "door"]
SCALE = 64  # a power of two keeps the logits exact in float16


def words(*names, scale=SCALE):
    return Words(list(names), np.eye(len(AXES), dtype=np.float32)[[AXES.index(name) for name in names]], scale)


EVERYDAY = words("box", "plant", "door")


def regions(*logits, pairs=(), size=100, structure=0):
    feature = np.array([[each.get(name, 0) / SCALE for name in AXES] for each in logits], np.float16)
    sizes = np.broadcast_to(size, len(logits))
    return Regions(
        feature=feature,
        size=sizes,
        structure=np.broadcast_to(np.float32(structure), (len(logits), 3)),
        pairs=np.array(pairs, np.int32).reshape(-1, 2),
        region=np.repeat(np.arange(len(logits)), sizes),
    )


def test_touching_regions_of_one_word_form_a_group_and_the_surest_comes_first():
    scan = regions(
        {"chair": 3}, {"chair": 3}, {"table": 9}, {"chair": 2}, pairs=[(0, 1), (1, 2)], size=[100, 100, 900, 100]
    )
    found = match(scan, words("chair", "table"), EVERYDAY)
    assert found.label.tolist() == [0, 0, 1, 0]
    assert found.group.tolist() == [2, 2, 1, 3]
    assert found.group_label.tolist() == [1, 0, 0]
    probability = np.exp(3) / (np.exp(3) + 2)  # against the other word and the best rival
    assert found.confidence[0] == pytest.approx(probability)
    assert found.group_score[1] == pytest.approx(probability * 200 / (200 + 150))


@pytest.mark.parametrize(("head_start", "labels"), [(1.5, [0, 0, -1]), (0.5, [0, -1, -1]), (3, [0, 0, 0])])
def test_a_region_is_unknown_once_a_rival_leads_by_the_head_start(head_start, labels):
    scan = regions({"chair": 4}, {"chair": 4, "box": 5}, {"chair": 4, "box": 6}, pairs=[(0, 1), (1, 2)])
    assert match(scan, words("chair"), EVERYDAY, WordsSettings(head_start=head_start)).label.tolist() == labels


def test_a_group_needs_evidence_and_no_point_gives_more_than_four_logits():
    scan = regions({"chair": 1}, {"chair": 1}, {"chair": 50}, {"box": 9}, size=[80, 79, 19, 5000])
    found = match(scan, words("chair"), EVERYDAY)
    assert found.label.tolist() == [0, -1, -1, -1]
    assert not found.confidence[1:].any() and not found.group[1:].any()
    assert match(scan, words("chair"), EVERYDAY, WordsSettings(min_evidence=76)).label.tolist() == [0, 0, 0, -1]


def test_a_small_scan_asks_for_less_evidence():
    assert match(regions({"chair": 1}, {"box": 9}, size=[10, 90]), words("chair"), EVERYDAY).label.tolist() == [0, -1]


def test_an_unseen_region_is_unknown_and_cold_even_where_geometry_speaks():
    found = match(regions({}, structure=(3, 0, 0)), words("floor"), EVERYDAY)
    assert found.label.tolist() == [NO_LABEL] and found.heat.tolist() == [[0]] and not len(found.group_label)


def test_heat_is_half_where_a_word_is_level_with_its_rival():
    scan = regions({"chair": 2, "box": 2}, {"chair": 3}, {"box": 30}, {"chair": 30})
    assert match(scan, words("chair"), EVERYDAY).heat.tolist() == [[128, 225, 0, 255]]


def test_the_encoders_own_logit_scale_is_used():
    found = match(regions({"chair": 1}), words("chair", scale=2 * SCALE), EVERYDAY)
    assert found.confidence[0] == pytest.approx(1 / (1 + np.exp(-2)))


def test_a_word_does_not_compete_with_its_synonym_or_with_another_name_for_the_floor():
    assert match(regions({"box": 4}), words("box"), EVERYDAY).confidence[0] > 0.98
    with_ground = Words(["ground", "plant", "door"], EVERYDAY.embedding)
    assert match(regions({"floor": 4, "box": 9}), words("floor"), with_ground).label.tolist() == [0]


def test_a_word_without_any_rival_wins_everywhere():
    assert match(regions({"box": 1}, {"chair": 1}), words(*EVERYDAY.names), EVERYDAY).label.tolist() == [0, 0]


@pytest.mark.parametrize(("weight", "label"), [(1, 1), (0.25, 0)])
def test_geometry_can_make_a_region_a_floor(weight, label):
    scan = regions({"table": 5, "floor": 4}, structure=(3, -5, -5))
    assert match(scan, words("table", "floor"), EVERYDAY, WordsSettings(geometry_weight=weight)).label[0] == label


def test_the_noun_decides_what_is_structure():
    names = ["Walls", "wooden_floor", "ceiling", "floor lamp", "wall clock", "!"]
    assert np.argwhere(Words(names, np.zeros((6, 1))).structure).tolist() == [[0, 2], [1, 0], [2, 1]]


def test_names_are_put_plainly_for_the_encoder():
    class Echo:
        logit_scale = 7.0
        describe = staticmethod(np.array)

    found = Words.of(["A red_cabinet", "the table", "antenna", "Pictures"], Echo())
    assert found.embedding.tolist() == ["red cabinet", "table", "antenna", "framed picture"]
    assert found.names[0] == "A red_cabinet" and found.logit_scale == 7


def test_points_get_three_ranked_labels_and_structure_makes_no_object():
    scan = regions({"floor": 9, "lamp": 2, "table": 1}, {"chair": 8, "table": 5, "floor": 1}, {"box": 9}, size=2)
    found = label_by_words(scan, words("chair", "table", "lamp", "floor"), EVERYDAY, WordsSettings())
    assert found.ranked.dtype == np.int32
    assert found.ranked[::2].tolist() == [[3, 2, 1], [0, 1, 3], [-1, -1, -1]]
    assert found.instance.tolist() == [0, 0, 1, 1, 0, 0]
    assert found.object_label.tolist() == [0] and len(found.object_score) == 1
    truth = Truth(np.array([3, 3, 1, 1, 0, 0]), np.zeros(6, int))
    assert np.trace(confusion(truth, found.ranked, 4)) == 4


def test_ranks_past_the_last_word_are_empty():
    found = label_by_words(regions({"table": 5}, size=1), words("chair", "table"), EVERYDAY, WordsSettings())
    assert found.ranked.tolist() == [[1, 0, NO_LABEL]]


@pytest.mark.parametrize("setting", [{"patches": 0}, {"patches": 10**6}, {"head_start": -1}, {"min_evidence": np.nan}])
def test_a_setting_out_of_bounds_is_named(setting):
    with pytest.raises(InputError, match=f"model.{next(iter(setting))}"):
        validated(WordsSettings, setting, "model")
