"""A few seconds on the compute node that find what would otherwise end a long run hours in."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.devices import Backend
from pipeline.errors import InputError
from pipeline.ops.agreement import agree, with_gradients
from pipeline.ops.attention import materialised_attention, window_attention
from pipeline.ops.dense import layer_norm
from pipeline.ops.lift import DeviceLinks, lift_points, lift_reference
from pipeline.ops.sparse_conv import sparse_conv, sparse_conv_reference
from pipeline.ops.voxels import Grid
from pipeline.ops.windows import BINS, SIGNALS, Cut, Windows, discrepancy_reference, partition
from pipeline.progress import ANNOUNCE
from pipeline.records.samples import Sample
from pipeline.settings.models import CrseSettings
from pipeline.training.batches import Batches
from pipeline.training.learner import Learner

log = logging.getLogger(__name__)

TOLERANCE = 0.08  # relative; 16 bits give about 0.01
LIFTED_POINTS = 2000
GRID_POINTS = 1000  # scattered in a cube
GRID_EDGE = 12  # voxels along that cube


def preflight(spare: Learner, batches: Batches, share: int) -> None:
    """`spare` is thrown away afterwards. `share` is how many blocks of a batch this process takes."""
    largest = batches.largest()
    if isinstance(batches.backbone, CrseSettings):
        _KernelChecks(batches.backbone, spare.backend).run(largest)
    for step in 0, 1:  # the optimiser's state exists from the second
        spare.step(step, [largest] * share)
    with torch.inference_mode(), spare.backend.autocast():
        logits = spare.network.eval()([batches.largest(cropped=False)]).logits
    if not logits.isfinite().all():
        raise InputError(f"The network's output is not finite on {spare.backend}. Set compute.precision to fp32.")
    message = "Checked on %s: the largest batch trains and predicts, in %.1f GB"
    log.log(ANNOUNCE, message, spare.backend, spare.backend.peak_bytes() / 1e9)


class _KernelChecks:
    """The transformer's kernels against their references, at its first stage's sizes, so that none is compiled anew."""

    def __init__(self, settings: CrseSettings, backend: Backend) -> None:
        torch.manual_seed(0)
        self.settings = settings
        self.backend = backend
        self.channels = settings.channels[0]
        coords = F.pad(torch.randint(GRID_EDGE, (GRID_POINTS, 3)), (1, 0))
        self.grid = Grid.holding(coords.to(backend.device))[0]

    def run(self, sample: Sample) -> None:
        features = self._random(len(self.grid), self.channels if sample.maps is None else sample.maps.shape[3])
        rgb = torch.rand(len(self.grid), 3, device=self.backend.device)
        cut = Cut(self.grid, self.settings.window_edges[0], 0, rgb, features.to(self.backend.dtype))
        (windows,) = partition([cut], self.settings.window_capacity)
        self._discrepancy(windows, features)
        if self.settings.streams:
            self._attention(windows)
        self._convolution()
        self._norm()
        if sample.maps is not None:
            self._lifting(sample)

    def _discrepancy(self, windows: Windows, features: Tensor) -> None:
        filled = torch.arange(windows.tokens.shape[1], device=features.device) < windows.sizes[:, None]
        pairs = filled[:, None] & filled[:, :, None]
        reference = discrepancy_reference(windows.tokens, features)
        self._require_close("discrepancy", [1 - windows.discrepancy[pairs]], [1 - reference[pairs]])

    def _attention(self, windows: Windows) -> None:
        heads = self.settings.heads[0]
        shapes = (len(self.grid), 3, heads, self.channels // heads), (SIGNALS, BINS, heads), (heads,)
        kernel = partial(window_attention, windows=windows)
        self._compare("attention", kernel, partial(materialised_attention, windows=windows), shapes)

    def _convolution(self) -> None:
        shapes = (len(self.grid), self.channels), (27, self.channels, self.channels)
        kernel = partial(sparse_conv, neighbours=self.grid.neighbours)
        self._compare("convolution", kernel, partial(sparse_conv_reference, neighbours=self.grid.neighbours), shapes)

    def _norm(self) -> None:
        shapes = (len(self.grid), self.channels), (self.channels,), (self.channels,)
        self._compare("norm", layer_norm, lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias), shapes)

    def _lifting(self, sample: Sample) -> None:
        maps = torch.as_tensor(sample.maps, device=self.backend.device)
        links = DeviceLinks.of(sample.links, self.backend.device)
        start = links.start[:LIFTED_POINTS]
        end = int(start[-1])
        links = DeviceLinks(start, links.view[:end], links.uv[:end])
        bounds = torch.arange(len(start), device=self.backend.device)  # each point is a group of its own
        reference = lift_reference(maps, links, bounds[:-1], bounds)
        self._require_close("lifting", [lift_points(maps, links, self.backend.dtype)], [reference])

    def _compare(
        self,
        name: str,
        kernel: Callable[..., Tensor],
        reference: Callable[..., Tensor],
        shapes: Sequence[Sequence[int]],
    ) -> None:
        """Outputs and gradients on random inputs. The kernel takes the first in the training's precision."""
        x, *weights = (self._random(*shape) for shape in shapes)
        found = with_gradients(kernel, [x.to(self.backend.dtype), *weights])
        self._require_close(name, found, with_gradients(reference, [x, *weights]))

    def _random(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.backend.device)

    def _require_close(self, name: str, found: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
        if not agree(found, wanted, TOLERANCE):
            raise InputError(
                f"The {name} kernel differs from its reference on {self.backend}. Set compute.precision to fp32, or "
                "uninstall Triton to run the references, and report the GPU and its driver."
            )
