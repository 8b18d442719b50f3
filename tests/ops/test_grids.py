import itertools
from functools import partial

import pytest
import torch
from support.tensors import error, random_grid, with_gradients
from torch.nn import functional as F

from pipeline.ops.sparse_conv import sparse_conv, sparse_conv_reference, strided_conv, transposed_conv
from pipeline.ops.voxels import Grid, pack, search_neighbours
from pipeline.ops.windows import Cut, discrepancy_reference, partition


def dense(grid, x, extent):
    volume = x.new_zeros(2, extent, extent, extent, x.shape[1])
    return volume.index_put(tuple(grid.coords.T), x).permute(0, 4, 1, 2, 3)


def at(volume, grid):
    return volume.permute(0, 2, 3, 4, 1)[tuple(grid.coords.T)]


@pytest.mark.parametrize("count", [1, 30, 900, 9000])
def test_neighbours_are_the_voxels_at_each_offset(count):
    grid = random_grid(count, 7 if count < 9000 else 20)
    index = {tuple(row): place for place, row in enumerate(grid.coords.tolist())}
    steps = list(itertools.product((-1, 0, 1), repeat=3))
    wanted = [[index.get((b, x + i, y + j, z + k), len(grid)) for i, j, k in steps] for b, x, y, z in index]
    assert grid.neighbours.tolist() == search_neighbours(pack(grid.coords)).tolist() == wanted


def test_sparse_conv_equals_the_dense_one_with_its_gradients():
    grid = random_grid(3000, 12)
    inputs = torch.randn(len(grid), 40), torch.randn(27, 40, 7)

    def dense_conv(x, weight):
        return at(F.conv3d(dense(grid, x, 12), weight.view(3, 3, 3, 40, 7).permute(4, 3, 0, 1, 2), padding=1), grid)

    found = with_gradients(lambda x, weight: sparse_conv(x, weight, grid.neighbours), *inputs)
    assert max(map(error, found, with_gradients(dense_conv, *inputs))) < 1e-5


@pytest.mark.parametrize(("points", "inputs", "outputs"), [(1, 16, 16), (7, 3, 32), (3000, 21, 48)])
def test_multiplying_only_the_neighbours_that_exist_gives_the_reference(points, inputs, outputs):
    grid = random_grid(points, 14)
    tensors = torch.randn(len(grid), inputs), torch.randn(27, inputs, outputs)
    found, wanted = (
        with_gradients(partial(form, neighbours=grid.neighbours), *tensors)
        for form in (sparse_conv, sparse_conv_reference)
    )
    assert max(map(error, found, wanted)) < 1e-5


@pytest.mark.parametrize("stride", [2, 3])
def test_strided_and_transposed_convolutions_equal_the_dense_ones(stride):
    grid = random_grid(300, 12)
    parents, _, slots = grid.coarsen(stride)
    x, down, up = torch.randn(len(grid), 4), torch.randn(stride**3, 4, 5), torch.randn(5, stride**3, 4)
    cube = (stride,) * 3
    coarse = strided_conv(x, down, slots, len(parents))
    wanted = F.conv3d(dense(grid, x, 12), down.view(*cube, 4, 5).permute(4, 3, 0, 1, 2), stride=stride)
    assert error(coarse, at(wanted, parents)) < 1e-5
    wanted = F.conv_transpose3d(wanted, up.view(5, *cube, 4).permute(0, 4, 1, 2, 3), stride=stride)
    assert error(transposed_conv(coarse, up, slots), at(wanted, grid)) < 1e-5


@pytest.mark.parametrize(("edge", "shift", "capacity"), [(5, 0, 32), (7, 3, 48), (16, 8, 64), (4, 2, 1), (5, 2, 999)])
def test_windows_hold_every_token_once_and_split_cubes_evenly(edge, shift, capacity):
    grid = random_grid(4000, 16)
    other = random_grid(50, 9)
    others = [Cut(other, 3, 1, torch.rand(len(other), 3), None)] * 5  # more in all than share one sort
    windows = partition([*others, Cut(grid, edge, shift, torch.rand(len(grid), 3), None), *others], capacity)[5]
    members = [row[:size] for row, size in zip(windows.tokens.tolist(), windows.sizes.tolist(), strict=True)]
    assert sorted(itertools.chain(*members)) == list(range(len(grid)))
    cube_of = [(b, *((value + shift) // edge for value in xyz)) for b, *xyz in grid.coords.tolist()]
    sizes = {}
    for tokens in members:
        (cube,) = {cube_of[token] for token in tokens}
        sizes.setdefault(cube, []).append(len(tokens))
    for parts in sizes.values():
        assert len(parts) == -(-sum(parts) // capacity)
        assert max(parts) - min(parts) <= 1


def test_an_overfull_cube_splits_into_octants():
    grid = Grid.holding(F.pad(torch.cartesian_prod(*[torch.arange(4)] * 3), (1, 0)))[0]
    members = grid.coords[partition([Cut(grid, 4, 0, torch.rand(64, 3), None)], 8)[0].tokens.long()]
    assert (members.amax(1) - members.amin(1)).max() == 1


def test_discrepancy_is_one_minus_cosine_and_zero_for_the_unseen():
    grid = Grid(torch.tensor([[0, 0, 0, z] for z in range(4)]))
    features = torch.tensor([[0.5, 0], [0, 2], [0, 0], [-1, 0]])
    found = partition([Cut(grid, 5, 0, torch.rand(4, 3), features)], 32)[0].discrepancy[0]
    wanted = torch.tensor([[0, 1, 0, 2], [1, 0, 0, 1], [0, 0, 0, 0], [2, 1, 0, 0.0]])
    assert torch.allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("capacity", [1, 20, 80])
def test_the_cpus_discrepancy_matches_the_reference(capacity, dtype):
    grid = random_grid(900, 9)
    features = (torch.randn(len(grid), 24) * (torch.rand(len(grid), 1) > 0.2)).to(dtype)
    (windows,) = partition([Cut(grid, 5, 2, torch.rand(len(grid), 3), features)], capacity)
    pairs = windows.filled[:, None] & windows.filled[:, :, None]
    wanted = discrepancy_reference(windows.tokens, features.float()) * pairs
    assert torch.allclose(windows.discrepancy, wanted, atol=1e-5)
