import numpy as np
import pytest
from scipy.spatial import KDTree

from pipeline.geometry.blocks import make_blocks
from pipeline.geometry.neighbours import describe_neighbourhoods
from pipeline.geometry.normals import estimate_normals
from pipeline.geometry.poses import look_at
from pipeline.geometry.rendering import Renderer
from pipeline.geometry.sampling import sample_points
from pipeline.records.scans import Scan
from pipeline.records.views import Camera
from pipeline.settings.preparation import BlockSettings, SamplingSettings

SEEDS = pytest.mark.parametrize("seed", range(3))


def cloud(xyz, faces=()):
    return Scan(np.float32(xyz), np.zeros((len(xyz), 3), np.uint8), np.int32(faces).reshape(-1, 3))


@SEEDS
def test_normals_and_density_follow_their_definitions(seed):
    xyz = (np.random.default_rng(seed).normal(size=(300, 3)) * (1, 1, 0.2) + 40).astype(np.float32)
    axes, spacing = describe_neighbourhoods(xyz, 16)
    distances = np.linalg.norm(xyz[:, None] - xyz, axis=2)
    wanted = np.array([np.linalg.eigh(np.cov(xyz[row.argsort()[:17]].T))[1][:, 0] for row in distances])
    assert np.abs((axes * wanted).sum(1)).min() > 0.9999
    assert np.allclose(spacing, np.sort(distances)[:, 1:17].mean(1), atol=1e-5)


@SEEDS
def test_spacing_is_exact_on_a_lattice_with_repeated_points_and_far_strays(seed):
    rng = np.random.default_rng(seed)
    xyz = np.float32([*rng.integers(0, (30, 30, 2), (5000, 3)), *[[5, 5, 0]] * 300, *rng.normal(0, 1e4, (40, 3))])
    wanted = KDTree(xyz).query(xyz, 17)[0][:, 1:].mean(1)
    assert np.allclose(describe_neighbourhoods(xyz, 16, threads=2)[1], wanted, rtol=1e-5)


@pytest.mark.parametrize("xyz", [[[0, 0, 0]], [[1, 1, 1]] * 30, [[x, 0, 0] for x in range(30)]])
def test_degenerate_clouds_still_get_unit_normals(xyz):
    assert np.allclose(np.linalg.norm(describe_neighbourhoods(np.float32(xyz), 16)[0], axis=1), 1)


@pytest.mark.parametrize("as_mesh", [True, False])
def test_the_floor_faces_up(room, as_mesh):
    scan = room.scan if as_mesh else cloud(room.scan.xyz)
    normals = estimate_normals(scan, sample_points(scan, SamplingSettings(), 0), 16).direction
    assert (normals[dict(room.objects)["floor"], 2] > 0.9).mean() > 0.7


def normals_of_sheets(*sheets, strays=()):
    """For level squares given as (half side, height): how far up each one's normals point, at least and at most."""
    square = np.mgrid[-1:1:60j, -1:1:60j].reshape(2, -1).T
    parts = [np.column_stack([square * half, np.full(len(square), height)]) for half, height in sheets]
    scan = cloud(np.concatenate([*parts, np.reshape(strays, (-1, 3))]))
    up = estimate_normals(scan, sample_points(scan, SamplingSettings(), 0), 16).direction[:, 2]
    return [(each.min().round(), each.max().round()) for each in np.split(up[: len(sheets) * len(square)], len(sheets))]


@pytest.mark.parametrize("height", [0.2, 0.75, 1.5])
def test_the_highest_top_of_an_open_cloud_faces_up(height):
    assert normals_of_sheets((1, 0), (0.1, 0.75 * height), (0.1, height)) == [(1, 1)] * 3


@pytest.mark.parametrize("stray", [(0, 0, 30), (0, 0, -30)])
def test_a_stray_point_turns_neither_floor_nor_ceiling_over(stray):
    assert normals_of_sheets((2, 0), (2, 2.2), strays=[stray]) == [(1, 1), (-1, -1)]


def test_surface_samples_are_uniform_by_area_and_carry_their_labels():
    scan = cloud([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 1], [0, 3, 1]], [[0, 1, 2], [3, 4, 5]])
    points = sample_points(scan, SamplingSettings("surface", 0.02), 0)
    low = points.xyz[:, 2] < 0.5
    assert len(low) == 12_500 and low.mean() == pytest.approx(0.1, abs=1e-3)
    assert np.allclose(points.xyz[~low].mean(0), 1, atol=0.02)
    assert ((points.vertex < 3) == low).all()
    assert np.linalg.norm(points.xyz[points.nearest] - scan.xyz, axis=1).max() < 0.15


def test_thinning_spares_sparse_regions():
    rng = np.random.default_rng(0)
    scan = cloud(np.concatenate([rng.random((9000, 3)) * (1, 1, 0), rng.random((300, 3)) * (1, 1, 0) + 5]))
    points = sample_points(scan, SamplingSettings(keep=0.3), 16)
    assert len(points.xyz) == 2790 and (points.vertex >= 9000).sum() == 300
    assert (points.nearest[points.vertex] == np.arange(2790)).all()


@SEEDS
def test_chunks_fit_the_budget_and_predict_each_point_once(seed):
    rng = np.random.default_rng(seed)
    xyz = np.concatenate([rng.random((5000, 3)) * (9, 4, 2), np.zeros((900, 3))]).astype(np.float32)
    blocks = make_blocks(xyz, BlockSettings(max_points=int(rng.integers(256, 900))))
    assert len(set(np.diff(blocks.start))) == 1 and blocks.start[1] < 900
    assert sorted(blocks.members[blocks.core]) == list(range(len(xyz)))
    assert all(len(set(blocks.members[blocks.span(block)])) == blocks.start[1] for block in range(len(blocks)))


@SEEDS
def test_cubes_are_the_points_within_each_window(seed):
    xyz = (np.random.default_rng(seed).random((3000, 3)) * (3.9, 2.0, 1.0)).astype(np.float32)
    blocks, local = make_blocks(xyz, BlockSettings("cubes")), xyz - xyz.min(0)
    corners = [(0.75 * x, 0.75 * y, 0) for x in range(5) for y in range(2)]
    wanted = [set(np.flatnonzero(((local >= corner) & (local < np.add(corner, 1.5))).all(1))) for corner in corners]
    assert [set(blocks.members[blocks.span(block)]) for block in range(len(blocks))] == wanted


@SEEDS
def test_ray_cast_depth_is_exact_on_a_plane_that_passes_behind_the_camera(seed):
    rng, camera = np.random.default_rng(seed), Camera(50.0, 60.0, 31.0, 25.0, 64, 48)
    floor = cloud([[-99, -99, 0], [99, -99, 0], [99, 99, 0], [-99, 99, 0]], [[0, 1, 2], [0, 2, 3]])
    pose = look_at(rng.uniform(1, 2, 3), rng.normal(size=3) * (1, 1, 0))
    rows, columns = np.indices((48, 64))
    rays = np.stack([(columns - 31) / 50, (rows - 25) / 60, np.ones_like(rows)], 2) @ pose[:3, :3].T
    wanted, depth = -pose[2, 3] / rays[..., 2], Renderer(floor).render(pose, camera)[1]
    near = (wanted > 0) & (wanted < 30)
    assert near.any() and np.allclose(depth[near], wanted[near], rtol=1e-3) and not depth[wanted < 0].any()
