import numpy as np
import pytest

from pipeline.records.labels import LabelSet, Truth
from pipeline.scoring.instance import InstanceScorer, Mask
from pipeline.scoring.semantic import confusion, rare_classes, semantic_scores

LABELS = LabelSet("mine", list("abcd"), [1, 2, 3, 4], [False, True, True, True], ["head", "head", "common", "tail"])
EXACT, WRONG, VOID = np.arange(200), np.arange(400, 600), np.arange(600, 800)


def ap_of(masks, objects=(EXACT,)):
    """For class 1, in a scene that also has an object of class 2 and some wall."""
    label, instance = np.zeros(800, np.int32), np.zeros(800, np.int32)
    for number, members in enumerate(objects, 1):
        label[members], instance[members] = 1, number
    label[WRONG], instance[WRONG] = 2, 9
    scorer = InstanceScorer(LABELS)
    scorer.add(Truth(label, instance), [Mask(1, score, members) for members, score in masks])
    return [values[1] for values in scorer.per_class().values()]


@pytest.mark.parametrize(
    ("masks", "wanted"),
    [
        ([(EXACT, 0.8)], [1, 1, 1]),
        ([(EXACT, 0.8), (WRONG, 0.7)], [1, 1, 1]),
        ([(EXACT, 0.8), (WRONG, 0.8)], [0.75] * 3),
        ([(EXACT, 0.8), (WRONG, 0.9)], [0.25] * 3),
        ([(EXACT, 0.8), (VOID, 0.9)], [1, 1, 1]),
        ([(EXACT, 0.9), (EXACT, 0.8)], [1, 1, 1]),
        ([(EXACT, 0.9), (EXACT, 0.9)], [0.75] * 3),
        ([(EXACT[:150], 0.9)], [5 / 9, 1, 1]),
        ([(EXACT[:100], 0.9)], [0, 0, 1]),
        ([(EXACT[:99], 0.9)], [0, 0, 0]),
        ([(np.append(EXACT, VOID), 0.9)], [0, 0, 1]),
        ([], [0, 0, 0]),
    ],
)
def test_ap_equals_the_official_evaluators_outputs(masks, wanted):
    assert ap_of(masks) == pytest.approx(wanted)


def test_ap_with_two_objects_or_a_small_one():
    both = [EXACT, EXACT + 200]
    assert ap_of([(EXACT, 0.9)], both) == pytest.approx([0.5] * 3)
    assert ap_of([(np.arange(400), 0.9)], both) == pytest.approx([0, 0, 0.5])
    assert np.isnan(ap_of([(EXACT[:100], 0.9)], [EXACT[:99]])).all()


@pytest.mark.parametrize("seed", range(5))
def test_semantic_scores_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    label, predicted, scored = rng.integers(-1, 3, 500), rng.integers(-1, 4, 500), rng.random(500) > 0.1
    scores = semantic_scores(
        confusion(Truth(label, 0 * label, None, scored), predicted[:, None], 4), LABELS, np.arange(4) > 1
    )
    label, predicted = label[scored & (label >= 0)], predicted[scored & (label >= 0)]
    hits, true, said = np.array(
        [[(mask).sum() for mask in ((label == c) & (predicted == c), label == c, predicted == c)] for c in range(3)]
    ).T
    iou = hits / (true + said - hits)
    wanted = {
        "miou": iou.mean(), "miou_rare": iou[2], "miou_head": iou[:2].mean(), "miou_common": iou[2], "miou_tail": None,
        "accuracy": (label == predicted).mean(), "precision": (hits / said).mean(), "recall": (hits / true).mean(),
        "f1": (2 * hits / (true + said)).mean(),
    }  # fmt: skip
    assert scores.pop("iou") == pytest.approx(dict(zip("abcd", [*iou, None], strict=True)))
    assert scores == pytest.approx(wanted)


def test_scannetpp_accepts_any_label_and_counts_classes_that_are_only_predicted():
    labels = LabelSet("scannetpp", list("abcd"), list(range(4)))
    accepted = np.array([[0, 1, -1], [0, 1, -1], [2, -1, -1], [-1, -1, -1]])
    truth, ranked = Truth(accepted[:, 0], np.zeros(4), accepted), np.array([[1, 2, 3], [3, 1, 0], [3, 0, 1], [0, 1, 2]])
    scores = semantic_scores(confusion(truth, ranked[:, :1], 4), labels, top_3=confusion(truth, ranked, 4))
    assert (scores["miou"], scores["miou_top3"]) == pytest.approx((1 / 4, 1 / 3))


def test_rare_means_under_a_hundredth_of_the_training_points():
    assert rare_classes(np.array([981, 10, 9, 0])).tolist() == [False, False, True, True]
