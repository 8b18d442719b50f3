import numpy as np
from scipy.spatial.transform import Rotation
from support.rooms import generated_room

from pipeline.geometry.identity import scan_identity
from pipeline.records.scans import Scan


def test_a_scan_is_known_again_in_any_order_place_and_precision_and_others_differ():
    rng, scans = np.random.default_rng(0), [generated_room(seed).scan for seed in range(3)]
    for scan in scans:
        moved = Rotation.random(random_state=1).apply(rng.permutation(scan.xyz)) + 5
        assert scan_identity(Scan(np.float32(moved.round(5)), scan.rgb * 0)) == scan_identity(scan)
    alike = [Scan(np.float32(rng.random((2000, 3)) * (4, 3, 2)), np.zeros((2000, 3))) for _ in range(200)]
    assert len(set(map(scan_identity, scans + alike))) == 203
