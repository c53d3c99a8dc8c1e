"""Training from Python, as `ns-train` does but in this process and without its console."""

import contextlib
import io
import random

import numpy as np
import torch
from nerfstudio.engine.trainer import Trainer, TrainerConfig


def train(config: TrainerConfig) -> Trainer:
    config.vis, config.quiet = "none", True
    config.logging.local_writer.enable = False
    config.logging.profiler = "none"
    config.viewer.quit_on_train_completion = True
    if not torch.cuda.is_available():
        config.machine.device_type = "cpu"
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(config.machine.seed)
    with contextlib.redirect_stdout(io.StringIO()):
        config.set_timestamp()
        config.save_config()
        trainer = config.setup(local_rank=0, world_size=1)
        trainer.setup()
        trainer.train()
    return trainer
