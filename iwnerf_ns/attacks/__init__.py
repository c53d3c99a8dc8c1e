"""The thief's toolbox. No attack needs the key; only the suite that judges them does."""

from iwnerf_ns.attacks.base import Attack
from iwnerf_ns.attacks.compress import Noise, Prune, Quantize, Refill
from iwnerf_ns.attacks.disguise import Mix, Pad, Permute, Rename, Rescale
from iwnerf_ns.attacks.distill import Distill, Transform
from iwnerf_ns.attacks.footage import Average, Images, Screenshot, Video
from iwnerf_ns.attacks.retrain import Finetune, Overwrite, RefitMlp

ATTACKS: dict[str, type[Attack]] = {
    "prune": Prune,
    "refill": Refill,
    "quantize": Quantize,
    "noise": Noise,
    "permute": Permute,
    "rescale": Rescale,
    "mix": Mix,
    "pad": Pad,
    "rename": Rename,
    "finetune": Finetune,
    "overwrite": Overwrite,
    "refit-mlp": RefitMlp,
    "distill": Distill,
    "transform": Transform,
    "screenshot": Screenshot,
    "images": Images,
    "video": Video,
    "average": Average,
}
