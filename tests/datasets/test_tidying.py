from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.files import write, write_ply
from support.rooms import Y_UP
from support.trees import reader

from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.scans.readers import read_scan_file
from pipeline.datasets.scans.tidying import tidied
from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.settings.datasets import ScanSettings

FAR_AWAY = np.array([512_345.678, 5_412_345.678, 300])


def tidy(scan, xyz, faces=True, **settings):
    return tidied(ScanFile(Path("a.ply"), xyz, scan.rgb, scan.faces[: None if faces else 0]), ScanSettings(**settings))


@pytest.mark.parametrize("faces", [True, False], ids=["mesh", "cloud"])
@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda xyz: xyz, ""),
        (lambda xyz: xyz * 1000, "read as millimetres"),
        (lambda xyz: xyz @ Y_UP.T, "not z-up"),
        (lambda xyz: xyz + FAR_AWAY, ""),
        (lambda xyz: (xyz @ Y_UP.T + FAR_AWAY) * 1000, "--units"),
    ],
    ids=["clean", "mm", "y-up", "georeferenced", "all"],
)
def test_a_room_comes_out_the_same_and_maps_back_to_its_file(rooms, caplog, faces, change, warning):
    clean = rooms[0].scan
    stored = change(clean.xyz.astype(np.float64))
    scan = tidy(clean, stored, faces)
    assert np.ptp(scan.xyz - clean.xyz, axis=0).max() < 1e-4
    assert np.abs(scan.xyz @ scan.axes.T + scan.origin - stored).max() < 1e-5 * scan.units_per_metre
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


@pytest.mark.parametrize("seed", range(6))
def test_a_room_under_any_rotation_is_set_upright(seed):
    clean = generate_room(20 + seed, spacing=0.08)[0]
    turn = Rotation.random(rng=seed).as_matrix()
    assert (turn.T @ tidy(clean, clean.xyz @ turn.T, faces=seed % 2).axes)[2, 2] > np.cos(np.radians(1))


def test_the_tilted_kitchen_gets_one_frame_however_it_is_turned(real_data):
    clean = read_scan_file(real_data / "kitchen-capture/mesh.ply").as_stored()
    upright = tidy(clean, clean.xyz).xyz
    floor = upright[np.loadtxt(real_data / "kitchen-capture/labels.txt") == 1, 2]
    assert floor.std() < 0.03 and floor.mean() < np.quantile(upright[:, 2], 0.15)
    for turn in Rotation.random(3, rng=0).as_matrix():
        assert np.abs(tidy(clean, clean.xyz @ turn.T).xyz - upright).max() < 0.02


def test_settings_win(room):
    scan = tidy(room.scan, room.scan.xyz * 100, units="cm", up="-x")
    assert np.allclose(scan.xyz[:, 2], -room.scan.xyz[:, 0], atol=1e-5)


def test_a_folder_dataset_is_tidied_and_its_labels_stay_with_their_points(tmp_path, room):
    xyz, label = room.scan.xyz @ Y_UP.T * 1000.0, np.arange(len(room.scan.xyz), dtype=np.int32) % 3
    xyz[::7, 1] = np.nan
    write(tmp_path / "classes.txt", "a\nb\nc\n")
    write_ply(tmp_path / "train/a.ply", xyz, room.scan.rgb, room.scan.faces, label=label)
    dataset = reader("folder", tmp_path)
    scan, kept = dataset.scan("a"), np.arange(len(xyz)) % 7 > 0
    assert (scan.finite == kept).all() and np.ptp(scan.xyz - room.scan.xyz[kept], axis=0).max() < 1e-4
    assert (np.flatnonzero(kept)[scan.faces] == room.scan.faces[kept[room.scan.faces].all(1)]).all()
    assert (dataset.truth("a", dataset.label_set("classes"), len(scan.xyz)).label == label[kept]).all()
