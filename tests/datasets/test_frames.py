import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from support.checks import colour_error
from support.files import image_file, write, write_frames, write_sens

from pipeline.datasets.captures.frame_folder import read_frame_folder
from pipeline.datasets.captures.sens import read_sens
from pipeline.errors import InputError
from pipeline.geometry.rendering import Renderer
from pipeline.lifting.images import open_image, to_jpeg, to_millimetres
from pipeline.lifting.recorded import select_recorded
from pipeline.settings.preparation import ViewSettings

LOST = np.full((4, 4), -np.inf)


def same_views(found, wanted):
    assert len(found) == len(wanted)
    for a, b in zip(found, wanted, strict=True):
        assert np.allclose(a.pose, b.pose, atol=1e-6) and (a.depth == b.depth).all() and a.image == b.image
        assert (a.color_camera, a.depth_camera) == (b.color_camera, b.depth_camera)
    return True


def test_a_long_recording_is_read_by_seeking_in_flat_memory(tmp_path, room):
    noise = np.random.default_rng(0).integers(1, 5000, (200, 240, 320), np.uint16)
    views = [replace(room.views[index % 6], depth=depth) for index, depth in enumerate(noise)]
    wanted = np.linspace(0, 199, 10).round().astype(int)
    # Any other frame would fail if it were decoded.
    path = write_sens(
        tmp_path / "a.sens", [v if i in wanted else replace(v, image=b"junk") for i, v in enumerate(views)]
    )
    open_image(views[0].image)
    tracemalloc.start()
    found = select_recorded(room.scan, read_sens(path), ViewSettings(count=10)).views
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same_views(found, [views[index] for index in wanted])
    assert peak < path.stat().st_size / 5


def test_a_cut_or_corrupt_recording_names_the_file_and_frame(tmp_path, room):
    path = write_sens(tmp_path / "a.sens", room.views)
    data = path.read_bytes()
    with pytest.raises(InputError, match=r"a\.sens.*inside frame 5"):
        read_sens(write(path, data[:-100]))
    with pytest.raises(InputError, match=r"frame 5 of .*a\.sens"):
        read_sens(write(path, data[:-100] + bytes([data[-100] ^ 1]) + data[-99:]))[5].load()


def test_any_damage_to_a_recording_gives_an_error_or_whole_frames(tmp_path, room):
    data, rng = write_sens(tmp_path / "a.sens", room.views[:2]).read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        damaged = bytearray(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)
        for place in rng.integers(min(len(damaged), 420) or 1, size=2 * bool(damaged)):
            damaged[place] = rng.integers(256)
        try:
            assert all(
                frame.load().depth.shape == (240, 320)
                for frame in read_sens(write(tmp_path / "b.sens", bytes(damaged)))
            )
        except InputError as error:
            refused += "b.sens" in str(error)
    assert 50 < refused < 300


@pytest.mark.parametrize("layout", ["python", "25k", "cpp"])
def test_every_export_layout_gives_the_same_frames(tmp_path, room, layout):
    write_frames(tmp_path, room.views, layout)
    assert same_views([frame.load() for frame in read_frame_folder(tmp_path)], room.views)


@pytest.mark.parametrize("source", ["sens", "folder"])
def test_lost_poses_and_empty_depth_are_skipped_and_counted(tmp_path, room, source):
    def select(views, name):
        if source == "sens":
            return select_recorded(room.scan, read_sens(write_sens(tmp_path / name, views)), ViewSettings())
        write_frames(tmp_path / name, views)
        return select_recorded(room.scan, read_frame_folder(tmp_path / name), ViewSettings())

    a, b, c, d, e = room.views[:5]
    bad = [replace(b, pose=LOST), replace(d, depth=0 * d.depth)]
    chosen = select([a, bad[0], c, bad[1], e], "some")
    assert same_views(chosen.views, [a, c, e]) and chosen.skipped == 2
    with pytest.raises(InputError, match="None of the 2 frames is usable"):
        select(bad, "none")


def test_a_chosen_frame_without_depth_gives_way_to_its_neighbour(tmp_path, room):
    views = [replace(room.views[0], depth=0 * room.views[0].depth), *room.views[1:]]
    chosen = select_recorded(room.scan, read_sens(write_sens(tmp_path / "a.sens", views)), ViewSettings(count=2))
    assert [view.name for view in chosen.views] == ["1", "5"]


@pytest.mark.parametrize(("color", "depth"), [((1296, 968), (640, 480)), ((1920, 1440), (256, 192))])
def test_colour_and_depth_may_differ_in_size(tmp_path, room, color, depth):
    renderer, views = Renderer(room.scan), []
    for view in room.views[:2]:
        cameras = replace(view.color_camera, fx=230.0).resized(*color), view.depth_camera.resized(*depth)
        image, metres = renderer.render(view.pose, cameras[0])[0], renderer.render(view.pose, cameras[1])[1]
        views.append(
            replace(
                view,
                color_camera=cameras[0],
                depth_camera=cameras[1],
                image=to_jpeg(image),
                depth=to_millimetres(metres),
            )
        )
    write_frames(tmp_path, views)
    assert colour_error(room.scan, [frame.load() for frame in read_frame_folder(tmp_path)]) < 5


def test_resized_images_with_stale_intrinsics_are_reported(tmp_path, room):
    write_frames(tmp_path, room.views[:1])
    write(tmp_path / "color/0.jpg", to_jpeg(np.asarray(open_image(room.views[0].image).resize((240, 180)))))
    with pytest.raises(InputError, match=r"0\.jpg .* do not fit its 240x180 image"):
        read_frame_folder(tmp_path)[0].load()


def test_depth_saved_as_an_8_bit_picture_is_refused(tmp_path, room):
    write_frames(tmp_path, room.views[:1])
    write(tmp_path / "depth/0.png", image_file((room.views[0].depth // 20).astype(np.uint8), "PNG"))
    with pytest.raises(InputError, match="not a 16-bit depth image"):
        read_frame_folder(tmp_path)[0].load()
