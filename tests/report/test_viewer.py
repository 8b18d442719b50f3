import itertools

import numpy as np
from support.browser import HOSTILE, opened, pixels, share_drawn, show

from pipeline.api.display import Index
from pipeline.api.results import Labelled
from pipeline.datasets.scans.base import ScanFile
from pipeline.datasets.synthetic.furniture import CLASSES
from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.geometry.sampling import sample_evenly
from pipeline.lifting.catalogue import ENCODERS
from pipeline.records.predictions import Prediction
from pipeline.records.regions import Regions
from pipeline.records.scans import Scan

NAMES = [HOSTILE, "</script><script>alert(1)</script>", "=1+1", *CLASSES[3:]]


def page_of(folder, spacing):
    """A synthetic room's truth as a result. Its colours and heats are noise, which packs no better than real ones."""
    rng, (scan, truth) = np.random.default_rng(0), generate_room(1, spacing)
    scan = Scan(scan.xyz, (scan.rgb * rng.uniform(0.7, 1, scan.rgb.shape)).astype(np.uint8))
    points = sample_evenly(scan, 0.02)
    count, label, instance = len(points.xyz), truth.label[points.vertex], truth.instance[points.vertex]
    owners = np.unique(instance, return_index=True)[1][1:]
    found = Prediction(label[:, None], np.ones(count, np.float32), instance, label[owners], np.ones(len(owners)))
    size = np.bincount(np.arange(count) // 60)
    region, pairs = np.arange(count, dtype=np.int32) // 60, np.zeros((0, 2), np.int32)
    regions = Regions(np.zeros((len(size), 8), np.float16), size, np.zeros((len(size), 3)), pairs, region)
    heat = rng.integers(256, size=(len(NAMES), len(size)), dtype=np.uint8)
    index = Index(ENCODERS["clip-b16"], regions, [], np.zeros((0, 8)), heat)
    views = rng.integers(6, size=count, dtype=np.uint16)
    Labelled(ScanFile(folder / f"{HOSTILE}.ply", scan.xyz), scan, NAMES, points, views, found, index).write(
        folder, [HOSTILE]
    )
    return folder / "report.html", len(scan.xyz)


def test_every_layer_draws_and_names_stay_text(tmp_path):
    with opened(page_of(tmp_path, 0.05)[0]) as page:
        shown = {
            layer: show(page, layer) for layer in ("Colour", "Objects", "View coverage", f"Heat: {HOSTILE}", "Classes")
        }
        assert all(share_drawn(image) > 0.08 for image, _ in shown.values())
        assert all(
            (np.abs(a - b).sum(2) > 30).mean() > 0.04 for (a, _), (b, _) in itertools.combinations(shown.values(), 2)
        )
        assert shown["Classes"][1][:2] == NAMES[:2] and shown["Objects"][1][0] == "1 =1+1"
        assert page.locator("b").count() == 0 and page.title() == f"{HOSTILE}.ply"

        assert "\n1,'=1+1,2," in (tmp_path / "objects.csv").read_text()

        page.locator(".stage").click()
        page.get_by_text("Classes: ").wait_for()
        page.get_by_role("button", name=HOSTILE).click()  # the walls
        without_walls = share_drawn(pixels(page))
        assert without_walls < 0.8 * share_drawn(shown["Classes"][0])
        page.locator(".cut").fill("0.1")
        assert share_drawn(pixels(page)) < without_walls
        page.locator("tr[data-object]").nth(2).click()
        assert page.locator(".layer").input_value() == "Objects" and share_drawn(pixels(page)) > without_walls


def test_a_million_points_fit_in_25_mb_and_are_thinned_while_they_move(tmp_path):
    path, count = page_of(tmp_path, 0.008)
    assert count > 1_000_000 and path.stat().st_size < 25e6
    with opened(path) as page:
        page.wait_for_selector(".pane[data-drawn='1000000']")
        before = pixels(page)
        page.evaluate(
            """const pane = document.querySelector(".pane"); window.drawn = [];
            new MutationObserver(() => drawn.push(+pane.dataset.drawn)).observe(pane, {attributes: true})"""
        )
        page.locator(".stage").hover()
        page.mouse.down()
        page.mouse.move(300, 300, steps=8)
        page.mouse.up()
        page.wait_for_function("drawn.includes(120000) && drawn.at(-1) === 1000000")
        assert (np.abs(pixels(page) - before).sum(2) > 30).mean() > 0.05
