import pytest
from support.files import write

from pipeline.datasets.class_names import class_names
from pipeline.errors import InputError

NAMES = ["wall", "office chair", "tv/monitor"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.TXT", "# mine\nwall\n\noffice  chair\ntv/monitor\n"),
        ("a.txt", "wall, office chair, tv/monitor\n"),
        ("a.txt", '"wall";"office chair";"tv/monitor"'),
        ("a.txt", "0\twall\n1\toffice chair\n2\ttv/monitor\n"),
        ("classes", "wall\noffice chair\ntv/monitor\n"),
        ("a.CSV", "\ufeffwall\r\noffice chair\r\ntv/monitor\r\n"),
        ("a.csv", "wall,office chair,tv/monitor\n"),
        ("a.csv", "Class\nwall\noffice chair\ntv/monitor\n"),
        ("a.csv", "1,wall\n2,office chair\n3,tv/monitor\n"),
        ("a.csv", "nr;thing\n1;wall\n2;office chair\n3;tv/monitor\n"),
        ("a.csv", ",0\n0,wall\n1,office chair\n2,tv/monitor\n"),
        ("a.csv", "wall,#aabbcc\noffice chair,#001122\ntv/monitor,#ffffff\n"),
        ("a.csv", 'Mine,,\nlabel,Class name,note\n0,wall,"flat, big"\n1,office chair,\n2,tv/monitor,dark\n'),
        ("a.tsv", "id\tname\n0\twall\n1\toffice chair\n2\ttv/monitor\n"),
    ],
)
def test_a_file_gives_its_names_in_order(tmp_path, name, text):
    path = write(tmp_path / name, text)
    assert class_names(str(path)) == class_names(path) == NAMES


def test_words_are_words_and_a_line_is_one_name(tmp_path):
    assert class_names("wall, office chair;tv/monitor") == class_names(NAMES) == NAMES
    assert class_names("tv/monitor") == ["tv/monitor"]
    assert len(class_names(",".join(f"thing {number}" for number in range(900)))) == 900
    assert class_names(write(tmp_path / "a.txt", "wall\nsofa, red\n")) == ["wall", "sofa, red"]


@pytest.mark.parametrize("name", ["classes.csv", "CLASSES.TXT", "my,own.txt", "a.names", "./classes", "{}/classes"])
def test_a_missing_file_is_no_class(tmp_path, name):
    with pytest.raises(InputError, match="does not exist"):
        class_names(name.format(tmp_path))


def test_a_table_with_two_columns_of_words_must_say_which(tmp_path):
    with pytest.raises(InputError, match=r"2 of its columns could hold the names.*`name`"):
        class_names(write(tmp_path / "a.csv", "wall,Wand\nfloor,Boden\n"))
