"""Against other libraries' own kernels, on the CPU. They are dependencies of these benchmarks alone."""

from collections.abc import Callable
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.kernels import first_level, neighbour_pairs
from benchmarks.scene import Room
from benchmarks.timing import Result, checked_error, compare, seconds, with_rate
from pipeline.devices import Backend, choose_backend
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.surface import face_areas, sample_surface
from pipeline.models.segmentor import Segmentor
from pipeline.ops import sparse_conv as ours
from pipeline.ops.serialised import materialised
from pipeline.ops.voxels import Grid
from pipeline.settings.baselines import Ptv3Settings

CHANNELS, NEIGHBOURS, POINTS = 48, 16, 1_000_000
SCANNET_CLASSES = 20


@torch.inference_mode()
def sparse_conv(room: Room, _: Backend) -> Result:
    """A 3x3x3 convolution, forward. Both reuse their neighbour map, as layers do. spconv's CPU build has only fp32."""
    import spconv.pytorch as spconv

    backend = choose_backend("cpu")
    grid, layer = first_level(room, backend).grid, spconv.SubMConv3d(CHANNELS, CHANNELS, 3, bias=False, indice_key="a")
    x, weight = torch.randn(len(grid), CHANNELS), layer.weight.flatten(1, 3).permute(1, 2, 0).contiguous()
    theirs = spconv.SparseConvTensor(x, grid.coords.int(), _extent(grid), 1)
    theirs = layer.eval()(theirs).replace_feature(x)

    def run(dtype: torch.dtype) -> float:
        inputs = x.to(dtype), weight.to(dtype), grid.neighbours
        return seconds(lambda: ours.sparse_conv(*inputs), 15)

    wanted = _on_one_thread(lambda: layer(theirs).features)
    error = checked_error([ours.sparse_conv(x.to(backend.dtype), weight, grid.neighbours)], [wanted], 0.01)
    baseline = seconds(lambda: layer(theirs), 15)
    result = compare(run(torch.float32), baseline, error=error) | {"ratio": baseline / run(backend.dtype)}
    return with_rate(result, 2 * neighbour_pairs(grid) * CHANNELS**2, Backend(backend.device, torch.float32))


@torch.inference_mode()
def ptv3(room: Room, _: Backend, window_size: int = 1024) -> Result:
    """One room in fp32, against the parts that the authors' code runs on a CPU: spconv and materialised attention."""
    choose_backend("cpu")
    network = Segmentor(Ptv3Settings(window_size=window_size), "components", SCANNET_CLASSES, 0).eval()
    convolution = cache(_spconv_layer)

    def with_spconv(encoding: torch.nn.Module, x: torch.Tensor, grid: Grid) -> torch.Tensor:
        import spconv.pytorch as spconv

        if "spconv" not in vars(grid):  # the layers of a stage share its pairs of neighbours
            vars(grid)["spconv"] = spconv.SparseConvTensor(x, grid.coords.int(), _extent(grid), 1)
        convolved = vars(grid)["spconv"] = convolution(encoding)(vars(grid)["spconv"].replace_feature(x))
        return encoding.norm(encoding.linear(convolved.features + encoding.bias))

    def logits() -> torch.Tensor:
        return network([room.sample]).logits

    found, our_seconds = logits(), seconds(logits, 3)
    with (
        patch("pipeline.models.backbones.ptv3.PositionEncoding.forward", with_spconv),
        patch("pipeline.ops.serialised.F.scaled_dot_product_attention", materialised),
        patch("pipeline.ops.dense._suits_onednn", lambda *_: False),
        patch("pipeline.ops.dense._suits_lanes", lambda *_: False),
        patch("pipeline.models.layers.Mlp.forward", torch.nn.Sequential.forward),
    ):
        error = checked_error([found], [_on_one_thread(logits)], 1e-3)
        return compare(our_seconds, seconds(logits, 3), error=error)


ptv3_128 = partial(ptv3, window_size=128)


def _spconv_layer(encoding: torch.nn.Module) -> torch.nn.Module:
    import spconv.pytorch as spconv

    layer = spconv.SubMConv3d(*encoding.weight.shape[1:], 3, bias=False, indice_key="a")
    layer.weight.copy_(encoding.weight.permute(2, 0, 1).view_as(layer.weight))
    return layer.eval()


def _extent(grid: Grid) -> list[int]:
    return (grid.coords[:, 1:].amax(0) + 1).tolist()


def _on_one_thread(work: Callable[[], torch.Tensor]) -> torch.Tensor:
    """spconv's sums race when it has several threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return work()
    finally:
        torch.set_num_threads(threads)


def normals(room: Room, _: Backend) -> Result:
    """Normals and density of a million points on the room's surface, against Open3D's normals and a second search."""
    import open3d
    from scipy.spatial import KDTree

    scan, threads = room.mesh, torch.get_num_threads()
    xyz = sample_surface(scan, np.sqrt(face_areas(scan).sum() / POINTS), np.random.default_rng(0))[0]

    def baseline() -> tuple[np.ndarray, np.ndarray]:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(np.float64)))
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(NEIGHBOURS + 1))
        distances = KDTree(xyz, balanced_tree=False).query(xyz, NEIGHBOURS + 1, workers=threads)[0]
        return np.asarray(cloud.normals), distances[:, 1:].mean(1)

    (axes, spacing), (their_axes, their_spacing) = describe_neighbourhoods(xyz, NEIGHBOURS, threads), baseline()
    found = axes * np.sign((axes * their_axes).sum(1, keepdims=True)), spacing
    error = checked_error(
        *([torch.as_tensor(each) for each in pair] for pair in (found, (their_axes, their_spacing))), 0.01
    )
    return compare(
        seconds(lambda: describe_neighbourhoods(xyz, NEIGHBOURS, threads), 3), seconds(baseline, 3), error=error
    )
