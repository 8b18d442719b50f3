import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scan_files import RGB, XYZ, write_e57, write_las

from pipeline.datasets.scans.readers import read_scan_file
from pipeline.errors import InputError

CARTESIAN = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), XYZ.T, strict=True))
COLOURS = ("colorRed", "colorGreen", "colorBlue")
GEOGRAPHIC = 'GEOGCS["NAD83",DATUM["NAD83",SPHEROID["GRS 1980",6378137,298.257]],UNIT["degree",0.0174532925]]'
PROJECTED = f'PROJCS["Plane",{GEOGRAPHIC},PARAMETER["false_easting",0],UNIT["foot",0.3048],AXIS["X",EAST]]'
IN_METRES = 'VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["metre",1]]'


@pytest.mark.parametrize(
    ("stated", "metres"),
    [
        ({}, None),
        ({"geo_keys": {1024: 1, 3076: 9001}}, 1),
        ({"geo_keys": {1024: 1, 3076: 9003, 4099: 9003}}, 1200 / 3937),
        ({"geo_keys": {1024: 1, 3076: 9002, 4099: 9001}}, 0.3048),
        ({"wkt": PROJECTED}, 0.3048),
        ({"wkt": f'COMPD_CS["Both",{PROJECTED},{IN_METRES}]'}, 0.3048),
        ({"wkt": 'PROJCRS["P",BASEGEOGCRS["G",LENGTHUNIT["metre",1]],AXIS["x",east,LENGTHUNIT["cm",0.01]]]'}, 0.01),
        ({"wkt": GEOGRAPHIC}, None),
    ],
)
def test_a_las_is_z_up_and_may_state_its_units(tmp_path, stated, metres):
    file = read_scan_file(write_las(tmp_path / "a.las", XYZ, **stated))
    assert (file.up, file.metres) == ("z", metres)
    heights_in_metres = stated.get("geo_keys", {}).get(4099) == 9001 or IN_METRES in stated.get("wkt", "")
    assert np.allclose(file.xyz, XYZ / (1, 1, metres if heights_in_metres else 1))


def test_a_las_in_degrees_is_refused(tmp_path):
    with pytest.raises(InputError, match="longitudes and latitudes"):
        read_scan_file(write_las(tmp_path / "a.las", XYZ * (1e-4, 1e-4, 1) + (8, 47, 0), wkt=GEOGRAPHIC))


@pytest.mark.parametrize("full", [255, 4095, 65535])
def test_a_las_may_fill_any_part_of_its_16_bits(tmp_path, full):
    channels = dict(zip(("red", "green", "blue"), np.uint16((RGB.T / 255 * full).round()), strict=True))
    assert (read_scan_file(write_las(tmp_path / "a.laz", XYZ, **channels)).rgb == RGB).all()


@pytest.mark.parametrize(
    ("limits", "stored"),
    [
        ((0, 65535), RGB // 20 * 250.0 + RGB // 20 * 7.1),
        ((0, 65535), RGB // 20),
        ((0, 1), RGB // 20 / 255),
        ((100, 2140), RGB // 20 * 8.0 + 100),
        (None, RGB // 20 * 257.0),
    ],
    ids=["16 bits", "8 bits within 16", "fractions", "offset", "no limits"],
)
def test_e57_colours_count_in_their_limits_for_each_station_that_has_them(tmp_path, limits, stored):
    coloured = {"points": CARTESIAN | dict(zip(COLOURS, stored.T, strict=True)) | {"isColorInvalid": [0, 0, 0, 1, 0]}}
    if limits:
        ends = list(zip(("Minimum", "Maximum"), limits, strict=True))
        coloured["colorLimits"] = {name + end: value for name in COLOURS for end, value in ends}
    file = read_scan_file(write_e57(tmp_path / "a.e57", coloured, {"points": CARTESIAN}))
    wanted = np.r_[RGB // 20, np.full((5, 3), 128)]
    wanted[3] = 128
    assert (file.rgb == wanted).all() and (file.up, file.metres) == ("z", 1)


@pytest.mark.parametrize("seed", range(4))
def test_an_e57_pose_is_read_by_name_in_any_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_rotvec(rng.normal(size=3))
    translation = rng.normal(size=3)

    def shuffled(names, values):
        return {names[place]: values[place] for place in rng.permutation(len(names))}

    pose = {"translation": shuffled("xyz", translation), "rotation": shuffled("xyzw", rotation.as_quat())}
    distance = np.linalg.norm(XYZ, axis=1)
    spherical = {
        "sphericalRange": distance,
        "sphericalAzimuth": np.arctan2(XYZ[:, 1], XYZ[:, 0]),
        "sphericalElevation": np.arcsin(XYZ[:, 2] / distance),
        "sphericalInvalidState": [0, 1, 0, 2, 0],
    }
    stations = [{"points": points, "pose": pose} for points in (CARTESIAN, spherical)]
    file = read_scan_file(write_e57(tmp_path / "a.e57", *stations))
    assert np.allclose(file.xyz, rotation.apply(np.r_[XYZ, XYZ[::2]]) + translation)
