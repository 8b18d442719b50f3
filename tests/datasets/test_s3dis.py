import numpy as np
import pytest
from support.files import write
from support.trees import reader, write_s3dis_room

from pipeline.errors import InputError

SCENE = "Area_5_office_1"
LINE = b"1.5 2.5 0.5 10 20 30\n"


def read(root):
    dataset = reader("s3dis", root)
    scan, labels = dataset.scan(SCENE), dataset.label_set("s3dis")
    truth = dataset.truth(SCENE, labels, len(scan.xyz))
    return scan, [labels.names[label] for label in truth.label], truth.instance


def test_both_releases_load_alike_and_are_told_apart(tmp_path, rooms):
    write_s3dis_room(tmp_path / "a/Stanford3dDataset_v1.2", "Area_5", "office_1", rooms[0])
    write_s3dis_room(tmp_path / "b", "Area_5", "office_1", rooms[0], aligned=True)
    (a, names, instance), (b, *_) = read(tmp_path / "a"), read(tmp_path / "b")
    assert (a.xyz == b.xyz).all() and (a.rgb == b.rgb).all()
    assert [reader("s3dis", tmp_path / name).describe()["release"] for name in "ab"] == ["v1.2", "v1.2 aligned"]
    floor = np.concatenate([members for name, members in rooms[0].objects if name == "floor"])
    assert np.allclose(a.xyz[np.array(names) == "floor"], rooms[0].scan.xyz[floor], atol=6e-4)  # not turned
    assert instance.max() == len(rooms[0].objects)


def test_control_bytes_are_repaired_in_memory_with_a_warning(tmp_path, caplog):
    content = LINE + b"1 2 3 106.000000 105.000000 103.0\x100000\n" + b"4 5 6 185\x00187 182\n"
    path = write(tmp_path / "Area_5/office_1/Annotations/ceiling_1.txt", content)
    scan, names, _ = read(tmp_path)
    assert scan.rgb.tolist() == [[10, 20, 30], [106, 105, 103], [185, 187, 182]] and names == ["ceiling"] * 3
    assert f"Line 2 of {path}" in caplog.text and f"Line 3 of {path}" in caplog.text
    assert path.read_bytes() == content


def test_stray_files_are_skipped_and_stairs_are_clutter(tmp_path, caplog):
    for name in "wall_3.txt", "wall_3 (1).txt", "Icon", "stairs_1.txt", "../office1.txt":
        write(tmp_path / "Area_5/office_1/Annotations" / name, LINE.replace(b"\n", b"\r\n\r\n"))
    write(tmp_path / "Area_5/Icon", b"")
    assert read(tmp_path)[1] == ["clutter", "wall"]
    assert "Icon, wall_3 (1).txt" in caplog.text
    assert reader("s3dis", tmp_path).split("val").scenes == [SCENE]


def test_a_short_line_names_its_file(tmp_path):
    write(tmp_path / "Area_5/office_1/Annotations/wall_1.txt", LINE + LINE[:9])
    with pytest.raises(InputError, match=r"wall_1\.txt"):
        read(tmp_path)


def test_a_download_that_lacks_one_room_is_not_scored_on_67(tmp_path):
    official = reader("s3dis", tmp_path).official_split("val")
    for scene in official[1:]:
        (tmp_path / "Area_5" / scene.removeprefix("Area_5_")).mkdir(parents=True)
    split = reader("s3dis", tmp_path).split("val")
    assert (len(split.scenes), split.official) == (68, True)
    assert not reader("s3dis", tmp_path).files(official[0]).scan[0].exists()
