"""Against other libraries' own kernels, on the CPU. They are dependencies of these benchmarks alone."""

import numpy as np
import torch

from benchmarks.kernels import first_level
from benchmarks.scene import Room
from benchmarks.timing import Result, checked_error, compare, seconds
from pipeline.devices import Backend, choose_backend
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.surface import face_areas, sample_surface
from pipeline.ops import sparse_conv as ours

CHANNELS, NEIGHBOURS, POINTS = 48, 16, 1_000_000


@torch.inference_mode()
def sparse_conv(room: Room, _: Backend) -> Result:
    """A 3x3x3 convolution, forward. Both reuse their neighbour map, as layers do. spconv's CPU build has only fp32."""
    import spconv.pytorch as spconv

    backend = choose_backend("cpu")
    grid, layer = first_level(room, backend).grid, spconv.SubMConv3d(CHANNELS, CHANNELS, 3, bias=False, indice_key="a")
    x, weight = torch.randn(len(grid), CHANNELS), layer.weight.flatten(1, 3).permute(1, 2, 0).contiguous()
    theirs = spconv.SparseConvTensor(x, grid.coords.int(), (grid.coords[:, 1:].amax(0) + 1).tolist(), 1)
    theirs = layer.eval()(theirs).replace_feature(x)

    def run(dtype: torch.dtype) -> float:
        inputs = x.to(dtype), weight.to(dtype), grid.neighbours
        return seconds(lambda: ours.sparse_conv(*inputs), 15)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # spconv's sums race when it has several threads
    wanted = layer(theirs).features
    torch.set_num_threads(threads)
    error = checked_error([ours.sparse_conv(x.to(backend.dtype), weight, grid.neighbours)], [wanted], 0.01)
    baseline = seconds(lambda: layer(theirs), 15)
    return compare(run(backend.dtype), baseline, ratio_equal=baseline / run(torch.float32), error=error)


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
    result = compare(
        seconds(lambda: describe_neighbourhoods(xyz, NEIGHBOURS, threads), 3), seconds(baseline, 3), error=error
    )
    return result | {"ratio_equal": result["ratio"]}
