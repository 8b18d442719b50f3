import numpy as np
import pytest
from support.files import write
from support.scan_files import RGB, XYZ

from pipeline.datasets.scans.readers import read_scan_file
from pipeline.errors import InputError


def rows(pattern, title=""):
    """`pattern` takes x, y, z, red, green, blue, the row's number, and an intensity out of 255."""
    table = zip(XYZ, RGB, (7, 255, 90, 0, 31), strict=True)
    lines = (pattern.format(*xyz, *rgb, number, grey) for number, (xyz, rgb, grey) in enumerate(table))
    return title + "".join(lines)


COLOURED = {
    "plain": rows("{} {} {} {} {} {}\n"),
    "windows": rows("{},{},{},{},{},{},255\r\n\r\n", "\ufeffOffice scan\r\n"),
    "semicolons": rows("{};{};{};{};{};{};\n").replace(".", ","),
    "decimal commas": rows("{}\t{}\t{}\t{}\t{}\t{}\n").replace(".", ","),
    "quoted decimal commas": rows('"{}","{}","{}",{},{},{}\n').replace(".", ","),
    "tabs and spaces": rows("{}\t{}\t{}\t{} {} {}\n"),
    "pts": rows("  {0} {1} {2} {4} {3} {4} {5}\n", "5\n"),
    "intensity first": rows("{0} {1} {2} {7} {3} {4} {5}\n"),
    "intensity last": rows("{0} {1} {2} {3} {4} {5} {7}\n"),
    "signed intensity": rows("{0} {1} {2} -1{7} {3} {4} {5}\n"),
    "label last": rows("{} {} {} {} {} {} {}\n", "Scan 3 of room 12, 2027\n"),
    "normals first": rows("{} {} {} 0 0.6 0.8 {} {} {}\n", "# normals first\n"),
    "normals last": rows("{} {} {} {} {} {} 0 0.6 0.8\n"),
    "named": rows('"{5}", "{4}", "{3}", "{0}", "{1}", "{2}"\n', "//Blue,Green,Red,X (m),Y (m),Z (m)\n"),
    "text column": rows("P 7,{},{},{},{},{},{}\n", "Scan 3 of 2027\nname,x,y,z,r,g,b\n"),
    "cloudcompare": rows("{0} {1} {2} {3} {4} {5} {7} 0 0 1\n", "//X Y Z R G B Intensity Nx Ny Nz\n5\n"),
    "paraview": rows("{3},{4},{5},{0},{1},{2}\n", '"RGB:0","RGB:1","RGB:2","Points:0","Points:1","Points:2"\n'),
    "pandas": rows("{},{},{},{},{},{}\n", "0,1,2,3,4,5\n"),
    "pandas with index": rows("{6},{0},{1},{2},{3},{4},{5}\n", ",0,1,2,3,4,5\n"),
    "r": rows('"{6}" {0} {1} {2} {3} {4} {5}\n', '"V1" "V2" "V3" "V4" "V5" "V6"\n'),
    "prefixes": rows("{3},{4},{5},{0},{1},{2},,\n", "color_r,color_g,color_b,point.x,point.y,point.z,note,\n"),
}
PLAIN = {
    "xyz": rows("{} {} {}\n", "My office scan\n"),
    "intensity": rows("{0} {1} {2} {7}\n"),
    "normals": rows("{} {} {} 0 0.6 0.8\n"),
    "pandas": rows("{},{},{}\n", "0,1,2\n"),
    "pandas with index": rows("{6},{0},{1},{2}\n", ",x,y,z\n"),
    "r row names": rows('"{6}" {0} {1} {2}\n', '"x" "y" "z"\n'),
    "paraview": rows("{7},0,0,1,{0},{1},{2}\n", "I,Normals:0,Normals:1,Normals:2,Points_0,Points_1,Points_2\n"),
    "logger": rows("12:00:0{6},1,2,3,{0},{1},{2}\n", "time,vel_x,vel_y,vel_z,pos_x,pos_y,pos_z\n"),
    "components": rows("{6};{0};{1};{2}\n", "id;position[0];position[1];position[2]\n"),
    "surveyor": rows("{6},{1},{0},{2},wall\n", "Point,Northing,Easting,Elevation,Description\n"),
    "commented header": rows("{7},{0},{1},{2}\n", "# intensity x y z\n# made today\n"),
    "named scalars": rows("{},{},{},{},{},{}\n", "x,y,z,intensity,ring,time\n"),
    "empty cells": rows("{0},,{1},{2}\n,,,\n", "x,note,y,z\n"),
}


@pytest.mark.parametrize("kind", COLOURED)
def test_a_coloured_cloud_reads_alike_however_it_was_saved(tmp_path, kind):
    file = read_scan_file(write(tmp_path / "a.xyz", COLOURED[kind]))
    assert (file.xyz == XYZ).all() and (file.rgb == RGB).all()


@pytest.mark.parametrize("kind", PLAIN)
def test_other_columns_are_taken_neither_for_position_nor_for_colour(tmp_path, kind):
    file = read_scan_file(write(tmp_path / "a.csv", PLAIN[kind]))
    assert (file.xyz == XYZ).all() and file.rgb is None


@pytest.mark.parametrize("seed", range(5))
def test_named_columns_may_come_in_any_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = np.array(["X", "Y", "Z", "Red", "Green", "Blue", "label", "nx", "ny", "nz"])
    table = np.c_[rng.normal(size=(50, 3)), rng.integers(256, size=(50, 4)), rng.normal(size=(50, 3))]
    order = rng.permutation(len(names))
    separator = ",;\t "[seed % 4]
    np.savetxt(tmp_path / "a.txt", table[:, order], "%.17g", separator, header=separator.join(names[order]))
    file = read_scan_file(tmp_path / "a.txt")
    assert (np.c_[file.xyz, file.rgb, file.properties["label"]] == table[:, :7]).all()


@pytest.mark.parametrize("header", ["X (mm),Y (mm),Z (mm)", "x[mm],y[mm],z[mm]", "x_mm,y_mm,z_mm", "x,y,z\nmm,mm,mm"])
def test_a_header_may_state_the_unit(tmp_path, header):
    file = read_scan_file(write(tmp_path / "a.csv", rows("{},{},{}\n", f"{header}\n")))
    assert file.metres == 0.001 and (file.xyz == XYZ).all()


def test_row_numbers_stations_and_missing_points_keep_the_rows_in_step(tmp_path):
    numbered = "".join(f"{number + 1} {x} {y} {z}\n" for number, (x, y, z) in enumerate(np.r_[XYZ, XYZ]))
    assert (read_scan_file(write(tmp_path / "a.txt", numbered)).xyz == np.r_[XYZ, XYZ]).all()
    assert (read_scan_file(write(tmp_path / "a.pts", COLOURED["pts"] * 2)).rgb == np.r_[RGB, RGB]).all()
    gaps = read_scan_file(write(tmp_path / "a.csv", ",x,y,z\n0,,,\n1,1,2,3\n2,NA,NA,NA\n3,4,5,6\n"))
    assert gaps.finite.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (rows("{},{},{}\n", "range,azimuth,elevation\n"), "does not name x, y and z"),
        (rows("{7} {0} {1} {2}\n", "time a b c\n"), "does not name x, y and z"),
        (rows("{0},{1},{2},{0},{1},{2}\n", "cam_x,cam_y,cam_z,hit_x,hit_y,hit_z\n"), "more than one set"),
        (rows("{0},{1},{2},{0}\n", "x,y,z,x\n"), "more than one set"),
        (rows("{0} {1} {2} {4} {3} {4} {5}\n"), "the colour could be"),
        (rows("{},{},{}\n", "x (m),y (m),z (ft)\n"), "different units"),
        (rows("{},{},{}\n", "x,y,z,i\n"), "names 4 columns"),
        ("0,1,2\n3,4,5\n", "could be a point"),
        ("1,234;0.5;2\n3;4;5\n", "thousands or decimals"),
        ("1 2 3\n4 5 6\n7 8\n", "line 3 has 2 values"),
    ],
)
def test_what_is_unclear_is_refused_with_the_remedy(tmp_path, text, reason):
    with pytest.raises(InputError, match=rf"a\.csv.*{reason}.*names each column"):
        read_scan_file(write(tmp_path / "a.csv", text))


@pytest.mark.parametrize("header", ["x,y,z\n", ""])
@pytest.mark.parametrize("first", ["n/a,1,2", "#DIV/0!,1,2", '"1,234.5",1,2', "1,234.5,1,2", "about 3,1,2"])
def test_a_bad_first_point_is_never_taken_for_a_title(tmp_path, header, first):
    with pytest.raises(InputError, match=r"a\.csv"):
        read_scan_file(write(tmp_path / "a.csv", f"{header}{first}\n1,2,3\n"))
