"""The commands for one's own scans."""

import json
import math
import statistics
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.common import echo_table, plain_errors
from pipeline.errors import some
from pipeline.settings.datasets import FrameSettings

if TYPE_CHECKING:
    from pipeline.api.checking import CheckedScene

Frames = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A .sens file, posed RGB-D frames, or COLMAP or nerfstudio photos.")
]
Units = Annotated[str, typer.Option(help="The scan's unit: m, cm, mm, ft, in, or the metres in one.")]
Up = Annotated[str, typer.Option(help="The scan's up axis: x, y, z, -x, -y or -z.")]
Poses = Annotated[str, typer.Option(help="opencv or opengl axes; add -inverted for world-to-camera.")]
DepthScale = Annotated[float, typer.Option(help="A depth image's units in a metre.")]
MinAgreement = Annotated[float, typer.Option(help="How well frames must agree with the scan; 0 does not check.")]
SHOWN_PROBLEMS = 50


def segment(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    scan: Annotated[
        Path | None, typer.Argument(metavar="[SCAN]", help="PLY, OBJ, GLB, PCD, XYZ, LAS, LAZ or E57.")
    ] = None,
    frames: Frames = None,
    labels: Annotated[
        str | None, typer.Option(help='Any words, as "wall,chair", or a text or CSV file of them.')
    ] = None,
    encoder: Annotated[
        str, typer.Option(metavar="NAME", help="The image-text model that reads the words.")
    ] = "clip-b16",
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A trained model: results/NAME/model.")] = None,
    search: Annotated[bool, typer.Option(help="With --model: also encode what `query` needs.")] = True,
    units: Units = "auto",
    up: Up = "auto",
    poses: Poses = FrameSettings.poses,
    depth_scale: DepthScale = FrameSettings.depth_scale,
    min_agreement: MinAgreement = FrameSettings.min_agreement,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Label a scan by words or with a trained model. RGB-D frames alone are fused first."""
    import numpy as np

    from pipeline import api

    with plain_errors():
        result = api.segment(
            scan,
            out=out,
            frames=frames,
            labels=labels,
            encoder=encoder,
            model=model,
            searchable=search,
            units=units,
            up=up,
            poses=poses,
            depth_scale=depth_scale,
            min_agreement=min_agreement,
            device=device,
        )
    names, objects = [*result.classes, "(unknown)"], Counter(each.name for each in result.objects)
    counts = np.bincount(result.label % len(names), minlength=len(names))
    rows = ((name, f"{count:,}", objects[name]) for name, count in zip(names, counts, strict=True))
    echo_table(("class", "vertices", "objects"), (row for row in rows if labels or row[1] != "0"))
    typer.echo(f"Wrote {out}. To look at it, open {out / 'report.html'}.")


def query(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `segment` wrote.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help='Such as "a red cabinet".')],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Rank what matches some words in a labelled scan, and show their heat in its page."""
    from pipeline import api

    with plain_errors():
        matches = api.query(folder, text)
    if as_json:
        typer.echo(json.dumps(list(map(asdict, matches)), indent=2))
    elif not matches:
        typer.echo(f'Nothing matches "{text}".')
    else:
        rows = (
            (
                rank,
                f"{each.score:.2f}",
                f"{each.object.number} {each.object.name}" if each.object else "-",
                ", ".join(f"{value:.2f}" for value in each.box.centre),
                " x ".join(f"{value:.2f}" for value in each.box.size),
            )
            for rank, each in enumerate(matches, 1)
        )
        echo_table(("rank", "score", "object", "centre", "size"), rows)


def check(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A dataset's root, a scan, or a folder with a scan and its frames.")
    ],
    frames: Frames = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the overlay pictures.")] = Path("scenelift-check"),
    units: Units = "auto",
    up: Up = "auto",
    poses: Poses = FrameSettings.poses,
    depth_scale: DepthScale = FrameSettings.depth_scale,
    min_agreement: MinAgreement = FrameSettings.min_agreement,
) -> None:
    """Say what is there, what is broken, and whether images and points line up. Exits with 1 if anything is wrong."""
    from pipeline import api

    with plain_errors():
        found = api.check(
            path,
            frames=frames,
            out=out,
            units=units,
            up=up,
            poses=poses,
            depth_scale=depth_scale,
            min_agreement=min_agreement,
        )
    typer.echo(
        f"{path}: " + ("a scan" if found.kind == "scan" else f"a {found.kind} dataset of {len(found.scenes)} scenes")
    )
    readable = [scene for scene in found.scenes if scene.vertices]
    if readable:
        typer.echo()
        header = "scene", "split", "vertices", "faces", "metres", "frames", "lost", "agreement", "worst"
        echo_table(header, map(_scene_row, readable))
    if len(readable) == 1 and readable[0].agreement:
        typer.echo()
        echo_table(("frame", "agreement"), ((name, _share(value)) for name, value in readable[0].agreement.items()))
    if counts := found.class_counts:
        typer.echo()
        echo_table(("class", "vertices"), ((name, f"{count:,}") for name, count in counts.items() if count))
        if empty := [name for name, count in counts.items() if not count and name != "(no label)"]:
            typer.echo(f"{len(empty)} classes have no vertex: {some(empty, 20)}")
    if any(scene.overlay for scene in readable):
        typer.echo(f"\nEach view's agreement, and overlay pictures, are in {out}.")
    typer.echo(f"\nProblems: {len(found.problems)}" if found.problems else "\nNo problems found.")
    for problem in found.problems[:SHOWN_PROBLEMS]:
        typer.echo(f"- {problem}")
    if len(found.problems) > SHOWN_PROBLEMS:
        typer.echo(f"and {len(found.problems) - SHOWN_PROBLEMS} more")
    raise typer.Exit(bool(found.problems))


def _scene_row(scene: "CheckedScene") -> tuple[object, ...]:
    known = [value for value in scene.agreement.values() if not math.isnan(value)] or [math.nan]
    size = " x ".join(f"{side:.1f}" for side in scene.size)
    counts = f"{scene.vertices:,}", f"{scene.faces:,}", size, scene.frames, scene.lost_frames
    return scene.name, scene.split or "-", *counts, _share(statistics.median(known)), _share(min(known))


def _share(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.0%}"
