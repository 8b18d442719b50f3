import numpy as np
import pytest
import torch
from support.tensors import error, random_links

from pipeline.ops.lift import DeviceLinks, lift, lift_points, lift_reference
from pipeline.ops.voxels import Groups
from pipeline.records.views import Links


@pytest.mark.parametrize(("rows", "columns", "dtype", "limit"), [(5, 7, "float32", 1e-5), (1, 1, "bfloat16", 4e-3)])
def test_the_kernel_matches_grid_sample(rows, columns, dtype, limit):
    maps, links = torch.randn(4, rows, columns, 64).half(), random_links(np.random.default_rng(0), 500, 4)
    groups, links = Groups.by_key(torch.randint(200, (500,))), DeviceLinks.of(links, "cpu")
    out = torch.full((len(groups), 64), torch.nan, dtype=getattr(torch, dtype))
    lift(maps, links, groups.order, groups.start, out)
    assert error(out, lift_reference(maps, links, groups.order, groups.start)) < limit


def test_a_point_gets_the_mean_of_its_views_or_zeros():
    maps = torch.tensor([[1.0, 3], [10, 30]]).view(2, 1, 2, 1).expand(2, 1, 2, 32).half().contiguous()
    uv = np.uint16([[0, 0], [32768, 0], [65535, 0]])
    links = DeviceLinks.of(Links(np.uint16([1, 0, 2]), np.uint16([0, 0, 1]), uv), "cpu")
    assert lift_points(maps, links)[:, 0].tolist() == pytest.approx([1, 0, 16], abs=1e-3)
