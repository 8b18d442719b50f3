"""The losses of both papers. Any of them works with either model, as far as it has the head for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.models.base import ObjectCues, Output, joined
from pipeline.models.heads import OFFSET_VOXELS
from pipeline.records.labels import NO_LABEL
from pipeline.records.samples import Sample
from pipeline.settings.models import LossSettings

TERMS = "cross_entropy", "lovasz", "prototype", "objectness", "offset", "embedding"
PULL_MARGIN, PUSH_MARGIN, CENTRE_PENALTY = 0.5, 1.5, 0.001


@dataclass(frozen=True)
class Targets:
    """One row per token, from one of its points: a labelled one if it has any."""

    label: Tensor
    instance: Tensor
    offset: Tensor
    sample: Tensor

    @staticmethod
    def of(samples: Sequence[Sample], output: Output) -> "Targets":
        device, count = output.token.device, len(output.token)
        label = joined([sample.label for sample in samples], device).long()
        rank = torch.arange(count, device=device) + count * (label != NO_LABEL)
        point = rank.new_zeros(len(output.logits)).scatter_reduce_(0, output.token, rank, "amax") % count
        instance = joined([sample.instance for sample in samples], device).long()
        offset = joined([sample.offset for sample in samples], device)
        ends = torch.tensor([len(sample.xyz) for sample in samples], device=device).cumsum(0)
        return Targets(label[point], instance[point], offset[point], torch.bucketize(point, ends, right=True))


class Criterion(nn.Module):
    """CLIP-cRSE's Eq. 12 and LT-CM-GACNet++'s Eq. 16. The prototypes are its state."""

    def __init__(self, settings: LossSettings, class_counts: Tensor, has_objects: Tensor, voxel_size: float) -> None:
        super().__init__()
        self.settings, self.offset_unit = settings, OFFSET_VOXELS * voxel_size
        weights = frequency_weights(class_counts) if settings.frequency_weights else torch.ones(len(class_counts))
        self.class_weights = nn.Buffer(weights, persistent=False)
        self.has_objects = nn.Buffer(has_objects, persistent=False)
        self.prototypes = Prototypes(len(class_counts), settings.prototype_momentum)

    def forward(self, output: Output, samples: Sequence[Sample]) -> dict[str, Tensor]:
        """Each term, already weighted. With nothing labelled, they are zero."""
        targets = Targets.of(samples, output)
        self.prototypes.fit_width(output.features.shape[1])
        labelled = (targets.label != NO_LABEL).nonzero()[:, 0]
        if not len(labelled):
            return {"cross_entropy": output.logits.float().sum() * 0}
        label, weights = targets.label[labelled], self.settings
        present, column = label.unique(return_inverse=True)
        log_probability = output.logits.index_select(0, labelled).log_softmax(1, dtype=torch.float32)
        by_class = log_probability.index_select(1, present)

        terms = {"cross_entropy": F.nll_loss(by_class, column, self.class_weights[present])}
        if weights.lovasz:
            terms["lovasz"] = weights.lovasz * lovasz_softmax(by_class.exp(), column)
        if weights.prototype:
            features = output.features.index_select(0, labelled).float()
            terms["prototype"] = weights.prototype * self.prototypes(features, label)
        if output.objects is not None:
            terms |= self._instance_terms(output.objects, targets, labelled)
        return terms

    def _instance_terms(self, cues: ObjectCues, targets: Targets, labelled: Tensor) -> dict[str, Tensor]:
        weights, is_object = self.settings, self.has_objects[targets.label[labelled]]
        objectness = F.binary_cross_entropy_with_logits(cues.objectness[labelled], is_object.float())
        terms = {"objectness": weights.objectness * objectness}
        members = labelled[is_object & (targets.instance[labelled] > 0)]
        if len(members):
            predicted, wanted = cues.offset.index_select(0, members), targets.offset[members]
            terms["offset"] = weights.offset * offset_loss(predicted / self.offset_unit, wanted / self.offset_unit)
            embedding = cues.embedding.index_select(0, members)
            terms["embedding"] = weights.embedding * discriminative_loss(
                embedding, targets.instance[members], targets.sample[members]
            )
        return terms


def frequency_weights(counts: Tensor) -> Tensor:
    """LT-CM-GACNet++'s Eq. 13, and 0 for a class with no training point."""
    return torch.where(counts > 0, 1 / counts.double().log1p(), 0).float()


def lovasz_softmax(probability: Tensor, label: Tensor) -> Tensor:
    """The Lovász extension of the Jaccard loss, averaged over the columns, each of which must occur in `label`."""
    truth = label == torch.arange(probability.shape[1], device=label.device)[:, None]
    errors = (truth.float() - probability.T).abs()
    with torch.no_grad():
        order = _descending_rows(errors)
        hits = truth.gather(1, order).cumsum(1, dtype=torch.float32)
        positives, taken = hits[:, -1:], torch.arange(1, len(label) + 1, device=label.device)
        jaccard = 1 - (positives - hits) / (positives + taken - hits)
        slopes = torch.empty_like(jaccard).scatter_(1, order, jaccard.diff(dim=1, prepend=torch.zeros_like(positives)))
    return (errors * slopes).sum() / len(errors)


def _descending_rows(values: Tensor) -> Tensor:
    """Argsort of each non-negative row. Such floats order as their bits do, which allows one flat radix sort."""
    rows = torch.arange(len(values), device=values.device)[:, None]
    keys = (rows << 31) - values.contiguous().view(torch.int32)
    return keys.flatten().argsort(stable=True).view(values.shape) - rows * values.shape[1]


def offset_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """L1 distance plus direction, as in PointGroup."""
    return (predicted - wanted).abs().sum(1).mean() + 1 - F.cosine_similarity(predicted, wanted, eps=1e-2).mean()


def discriminative_loss(embedding: Tensor, instance: Tensor, sample: Tensor) -> Tensor:
    """Pull each object's tokens to their mean, and push apart the means of one sample's objects."""
    keys, member, sizes = ((sample << 32) + instance).unique(return_inverse=True, return_counts=True)
    centres = embedding.new_zeros(len(keys), embedding.shape[1]).index_add(0, member, embedding) / sizes[:, None]
    spread = (embedding - centres.index_select(0, member)).abs().sum(1)
    pull = (F.relu(spread - PULL_MARGIN).square() / sizes[member]).sum() / len(keys)
    rivals = (keys[:, None] >> 32 == keys >> 32).fill_diagonal_(False)
    apart = (centres[:, None] - centres).abs().sum(2)
    push = (F.relu(2 * PUSH_MARGIN - apart).square() * rivals).sum() / rivals.sum().clamp(min=1)
    return pull + push + CENTRE_PENALTY * centres.abs().sum(1).mean()


class Prototypes(nn.Module):
    """LT-CM-GACNet++'s Eq. 11 and 17: a detached moving average of each class's features, and the distance to it."""

    def __init__(self, classes: int, momentum: float) -> None:
        super().__init__()
        self.momentum, self.pending = momentum, list[Tensor]()
        self.means: Tensor = nn.Buffer(torch.zeros(classes, 0))  # as wide as the first features that arrive
        self.started: Tensor = nn.Buffer(torch.zeros(classes, dtype=torch.bool))
        self.register_load_state_dict_pre_hook(Prototypes._take_saved_width)

    def fit_width(self, width: int) -> None:
        if not self.means.shape[1]:
            self.means = self.means.new_zeros(len(self.started), width)

    def forward(self, features: Tensor, label: Tensor) -> Tensor:
        """The averages move only in `end_step`, so that they do not depend on how a batch is split."""
        self.fit_width(features.shape[1])
        counted = F.pad(features.detach(), (0, 1), value=1)
        self.pending.append(counted.new_zeros(len(self.started), counted.shape[1]).index_add_(0, label, counted))
        return F.mse_loss(features, self._blended(self.pending[-1])[label])

    def end_step(self, total: Callable[[Tensor], Tensor] = lambda sums: sums, keep: bool = True) -> None:
        """`total` sums over the processes that train together."""
        sums, self.pending = total(sum(self.pending, F.pad(torch.zeros_like(self.means), (0, 1)))), []
        if keep:
            self.means, self.started = self._blended(sums), self.started | (sums[:, -1] > 0)

    def _blended(self, sums: Tensor) -> Tensor:
        """`sums` holds each class's total feature, and then its count."""
        means = sums[:, :-1] / sums[:, -1:]
        blended = torch.where(self.started[:, None], means.lerp(self.means, self.momentum), means)
        return torch.where(sums[:, -1:] > 0, blended, self.means)

    def _take_saved_width(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        self.means = self.means.new_empty(state[f"{prefix}means"].shape)
