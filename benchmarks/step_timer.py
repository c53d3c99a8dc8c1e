"""Times training steps on request, with whichever checkout is on the path: step_timer.py METHOD DATA LOGO RAYS."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from iwnerf_ns.plugin.methods import preset
from iwnerf_ns.plugin.run import train

WARM_UP, STEPS = 60, 8


def main(method: str, data: str, logo: str, rays: str) -> None:
    """For each line of input, "bfloat16" or "float32", prints the mean milliseconds of a few steps."""
    with tempfile.TemporaryDirectory() as scratch:
        marks = {"watermark": Path(logo), "key": Path(scratch, "k.iwkey"), "watermark_steps": 8}
        config = replace(preset(method), output_dir=Path(scratch), max_num_iterations=WARM_UP, **marks)
        config.pipeline.datamanager.data, config.pipeline.datamanager.train_num_rays_per_batch = Path(data), int(rays)
        trainer = train(config)
        trainer.pipeline.train()
        for precision in sys.stdin:
            trainer.pipeline.model.scene.mixed_precision = precision.strip() == "bfloat16"
            trainer.train_iteration(WARM_UP - 2)
            start = time.perf_counter()
            for _ in range(STEPS):
                trainer.train_iteration(WARM_UP - 2)
            print(1000 * (time.perf_counter() - start) / STEPS, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
