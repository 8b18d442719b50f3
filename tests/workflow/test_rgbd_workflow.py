"""The shipped NYU experiments, shrunk, on synthetic frames."""

import numpy as np
from support.projects import TINY, Project
from support.rgbd import CAMERA, held, shoot, write_rgbd


def test_nyuv2_plus_predicts_each_pixel_of_a_folder_of_frames(tmp_path):
    project = Project(tmp_path)
    poses = {f"{number:04}": held(pitch=20 + 3 * number, yaw=10 * number - 15) for number in range(4)}
    write_rgbd(tmp_path / "data/nyuv2", poses, with_poses=False, train=["0000", "0001", "0003"], val=["0002"])
    small = {
        "model": TINY["model"],
        "training": {"steps": 30, "learning_rate": 0.01, "warmup_steps": 3, "validations": 0},
        "under_cpu": {"encoder": TINY["encoder"]},
    }
    project.configure(preset="cpu", experiments={"nyuv2_plus": small})
    project.run("results/nyuv2_plus/metrics.json")

    metrics = project.metrics("nyuv2_plus")
    predicted = project.predicted("nyuv2_plus", "0002").reshape(CAMERA.height, CAMERA.width)
    is_right = predicted + 1 == shoot(poses["0002"]).label
    assert (predicted[:, :3] == -1).all()
    assert np.isclose(is_right[:, 3:].mean(), metrics["semantic"]["accuracy"])
    assert metrics["coverage"] == 1 and metrics["semantic"]["accuracy"] > 0.8
