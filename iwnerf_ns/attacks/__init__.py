"""The thief's toolbox. No attack needs the key; only the suite that judges them does."""

from iwnerf_ns.attacks.assets import ColludeSplats, Convert, Crop, DropHarmonics, Merge, Move, Recolor, Thin
from iwnerf_ns.attacks.base import Attack
from iwnerf_ns.attacks.collusion import Average, ColludeGrids, ColludeRenders, Frame
from iwnerf_ns.attacks.compress import Noise, Prune, Quantize, Refill
from iwnerf_ns.attacks.disguise import Mix, Pad, Permute, Rename, Rescale
from iwnerf_ns.attacks.distill import Distill, Transform
from iwnerf_ns.attacks.downloads import Download, LongVideo
from iwnerf_ns.attacks.footage import Images, Screenshot, Video
from iwnerf_ns.attacks.header import EditCameras
from iwnerf_ns.attacks.restamp import Restamp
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
    "edit-cameras": EditCameras,
    "finetune": Finetune,
    "overwrite": Overwrite,
    "restamp": Restamp,
    "refit-mlp": RefitMlp,
    "distill": Distill,
    "transform": Transform,
    "screenshot": Screenshot,
    "images": Images,
    "video": Video,
    "download": Download,
    "long-video": LongVideo,
    "average": Average,
    "collude-grids": ColludeGrids,
    "collude-renders": ColludeRenders,
    "frame": Frame,
    "convert": Convert,
    "crop": Crop,
    "thin": Thin,
    "move": Move,
    "merge": Merge,
    "recolor": Recolor,
    "drop-harmonics": DropHarmonics,
    "collude-splats": ColludeSplats,
}
