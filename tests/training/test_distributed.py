"""Two CPU processes under DistributedDataParallel."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from support.scenes import ROOM_LABELS, prepare
from torch.nn.utils import parameters_to_vector

from pipeline.datasets.synthetic.rooms import generate_room
from pipeline.devices import choose_backend
from pipeline.models.losses import Criterion
from pipeline.models.segmentor import Segmentor
from pipeline.settings.models import CrseSettings, GacnetSettings
from pipeline.settings.preparation import BlockSettings
from pipeline.settings.training import LossSettings, TrainingSettings
from pipeline.training.batches import Batches
from pipeline.training.distributed import SINGLE_PROCESS, ProcessGroup
from pipeline.training.learner import Learner
from pipeline.training.loop import Loop
from pipeline.training.scene_cache import SceneCache

CRSE = CrseSettings(voxel_size=0.2, depths=(2,), channels=(16,), heads=(2,), strides=(), window_edges=(5,), drop_path=0)
GACNET = GacnetSettings(channels=(16,), width=16, rgb="maps", block_points=64, dropout=0)
MODELS = {"crse": (CRSE, "offsets"), "gacnet": (GACNET, "components"), "queries": (CRSE, "queries")}


def train(paths, folder, name, group):
    model, method = MODELS[name]
    settings = TrainingSettings(epochs=None, steps=6, batch_size=3, learning_rate=0.01, weight_decay=0, validations=0)
    batches = Batches(SceneCache([paths], None, 1e9), ROOM_LABELS, model, settings)
    torch.manual_seed(0)
    network = Segmentor(model, method, 14, 32)
    criterion = Criterion(network, LossSettings(prototype=0.5), torch.ones(14), torch.ones(14, dtype=torch.bool))
    learner = Learner(network, criterion, settings, 6, choose_backend("cpu", "fp32"), 1, group)
    for parameters in learner.optimiser.param_groups:
        parameters["eps"] = 1  # else Adam takes whole steps on rounding errors, and hides a gradient's scale
    start = parameters_to_vector(learner.parameters).detach()
    progress = Loop(learner, batches, (), folder / f"{name}-{group.size}.pt", 1e9, folder / "events").run()
    return {
        "movement": parameters_to_vector(learner.parameters).detach() - start,
        "prototypes": criterion.prototypes.means,
        "steps": torch.tensor(progress.step),
        **dict(learner.network.named_buffers()),
    }


def test_both_agree_with_each_other_and_with_one_process_on_the_same_batches(tmp_path, room):
    paths = prepare(tmp_path, *generate_room(0, spacing=0.1), room.views, BlockSettings("cubes", size=3, stride=3))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    processes = [subprocess.Popen([sys.executable, __file__, str(rank), tmp_path], env=environment) for rank in (0, 1)]
    assert [process.wait(300) for process in processes] == [0, 0]
    for name in MODELS:
        first, second = (torch.load(tmp_path / f"{name} {rank}") for rank in (0, 1))
        assert first["steps"] == 6 and first["prototypes"].any() and all(first[key].equal(second[key]) for key in first)
        alone = train(paths, tmp_path, name, SINGLE_PROCESS)
        for key in "movement", "prototypes":
            assert (first[key] - alone[key]).norm() < 1e-3 * alone[key].norm(), (name, key)


if __name__ == "__main__":
    torch.set_num_threads(1)
    rank = int(sys.argv[1])
    folder = Path(sys.argv[2])
    group = ProcessGroup.join(rank, 2, folder / "meeting", choose_backend("cpu"))
    for name in MODELS:
        torch.save(
            train({path.stem: path for path in folder.glob("*.zip")}, folder, name, group), folder / f"{name} {rank}"
        )
    group.leave()
