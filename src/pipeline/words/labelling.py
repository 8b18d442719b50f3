"""A class and an object for each point, from words alone."""

import numpy as np

from pipeline.records.predictions import Prediction
from pipeline.records.regions import Regions
from pipeline.settings.words import WordsSettings
from pipeline.words.matching import Words, match


def label_by_words(regions: Regions, words: Words, everyday: Words, settings: WordsSettings) -> Prediction:
    """Each group of regions that matches a word is an object, unless the word names a floor, a ceiling or a wall."""
    found = match(regions, words, everyday, settings)
    is_object = ~words.structure[found.group_label].any(1)
    instance_of_group = np.append(0, is_object.cumsum() * is_object).astype(np.int32)
    return Prediction(
        ranked=found.ranked[regions.region],
        confidence=found.confidence[regions.region],
        instance=instance_of_group[found.group][regions.region],
        object_label=found.group_label[is_object],
        object_score=found.group_score[is_object],
    )
