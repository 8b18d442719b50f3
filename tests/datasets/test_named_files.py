import pytest
from support.files import write

from pipeline.datasets.formats.paths import named_file
from pipeline.errors import InputError


@pytest.fixture
def scan(tmp_path):
    write(tmp_path / "private.png", "private")
    write(tmp_path / "room/textures/wood.png", "wood")
    (tmp_path / "room/link.png").symlink_to(tmp_path / "private.png")
    (tmp_path / "room/up").symlink_to(tmp_path)
    return write(tmp_path / "room/room.obj", "")


@pytest.mark.parametrize(
    "name",
    [
        "textures/wood.png",
        ".\\textures\\wood.png",
        "../room/textures/wood.png",
        "C:\\Users\\me\\textures\\wood.png",
        "/home/me/textures/wood.png",
        "file:///home/me/textures/wood.png",
    ],
)
def test_a_file_in_the_folder_is_found_however_the_exporter_named_it(scan, name):
    assert named_file(name, scan).read_text() == "wood"


@pytest.mark.parametrize(
    "name",
    ["../private.png", "{}/private.png", "file://{}/private.png", "C:\\private.png", "link.png", "up/private.png"],
)
def test_a_name_that_leads_out_is_refused_with_the_remedy(scan, tmp_path, name):
    with pytest.raises(InputError, match=r"leads out of .*room\. .* put a copy of") as refusal:
        named_file(name.format(tmp_path), scan)
    assert name.format(tmp_path) in str(refusal.value)


def test_a_missing_file_is_left_to_the_caller_and_a_companion_may_name_its_siblings(scan):
    assert named_file("gone.png", scan) == scan.parent / "gone.png"
    library = write(scan.parent / "materials/room.mtl", "")
    assert named_file("../textures/wood.png", library, owner=scan).read_text() == "wood"


def test_a_linked_scan_finds_the_files_beside_its_target(scan, tmp_path):
    link = tmp_path / "dataset/room.obj"
    link.parent.mkdir()
    link.symlink_to(scan)
    (link.parent / "wood.png").symlink_to(scan.parent / "textures/wood.png")
    assert named_file("textures/wood.png", link).read_text() == named_file("wood.png", link).read_text() == "wood"
    with pytest.raises(InputError, match="leads out"):
        named_file("../private.png", link)
