"""A class and an object for each point, from words alone."""

import numpy as np

from pipeline.records.predictions import Prediction
from pipeline.records.regions import Regions
from pipeline.settings.words import WordsSettings
from pipeline.words.matching import Words, match


def label_by_words(regions: Regions, words: Words, everyday: Words, settings: WordsSettings) -> Prediction:
    found, region = match(regions, words, everyday), regions.region
    is_object = np.logical_not(words.structure[found.group_label].any(1))
    instance = np.append(0, is_object.cumsum() * is_object).astype(np.int32)[found.group]
    return Prediction(
        found.label[region, None],
        found.confidence[region],
        instance[region],
        found.group_label[is_object],
        found.group_score[is_object],
    )
