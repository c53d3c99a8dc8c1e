"""The flags of `ns-train iw-nerf`."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.field.checkpoint import MODELS_FOLDER, require_checkpoint
from iwnerf_ns.marks.layout import Expansion, Layout
from iwnerf_ns.marks.media import Medium, read_watermark
from iwnerf_ns.marks.media.image import Picture
from iwnerf_ns.plugin import config_file

Same = TypeVar("Same", bound="Options")
Vis = Literal["viewer", "none", "wandb", "tensorboard", "comet", "viewer+wandb", "viewer+tensorboard", "viewer+comet"]


@dataclass
class Options(TrainerConfig):
    """Every field here lands in config.yml and the loggers, so none may be secret."""

    watermark: Path | None = None
    """What to hide: an image, a clip, a sound, or the dataset folder of a second scene."""
    watermark_text: str | None = None
    """Text to hide instead."""
    unmarked: bool = False
    """Train with no marks and no key, for comparison."""
    key: Path | None = None
    """The key file to create or, on resume, the run's own. By default it is in the keyring."""
    label: str = ""
    """The licensee whose copy the run's own model is. ns-iw-release --label makes copies for others."""
    expansion: Expansion | None = None
    """Whether the carrier adds layers (horizontal), neurons (vertical) or both to the watermark network."""
    watermark_depth: int | None = None
    """Carrier layers that hold watermark neurons."""
    watermark_width: int | None = None
    """Watermark neurons in each of them."""
    watermark_steps: int | None = None
    """Length of the watermark's fit. The default depends on the medium."""
    radiance_strength: float | None = None
    """Scales the pattern in each copy's colours: 1, or a resumed run's own. With 0, renders prove nothing."""
    cuda_graph: bool = True
    """On one GPU, replay the step as a CUDA graph."""
    vis: Vis = "viewer"
    """Where to show progress."""
    timestamp: str = "{timestamp}"
    """The name of the run's folder. By default, the date and time."""
    decay: Suppress[bool] = True
    quiet: Suppress[bool] = False
    """Neither print nor score the run."""
    opened_in: Suppress[Path | None] = None
    """The folder that this configuration was read from."""

    # nerfstudio's flags that this trainer has no use for.
    method_name: Suppress[str] = ""
    use_grad_scaler: Suppress[bool] = False
    save_only_latest_checkpoint: Suppress[bool] = True
    load_step: Suppress[int | None] = None
    load_scheduler: Suppress[bool] = True
    log_gradients: Suppress[bool] = False
    gradient_accumulation_steps: Suppress[dict[str, int]] = field(default_factory=dict)
    prompt: Suppress[str | None] = None
    relative_model_dir: Suppress[Path] = Path(MODELS_FOLDER)

    def changed(self: Same, **changes: Any) -> Same:
        return replace(self, **changes)

    def get_base_dir(self) -> Path:
        return config_file.ShellPath(self.opened_in) if self.opened_in else super().get_base_dir()

    def capture(self) -> Path | None:
        manager = self.pipeline.datamanager
        return self.data or manager.data or (manager.dataparser.data if manager.dataparser.data != Path() else None)

    def resume_from(self) -> Path | None:
        source = self.load_dir or self.load_checkpoint
        return require_checkpoint(source) if source else None

    @property
    def strength(self) -> float:
        return 1.0 if self.radiance_strength is None else self.radiance_strength

    def layout(self, carrier: Carrier) -> Layout:
        return Layout.plan(carrier, self.expansion, self.watermark_depth, self.watermark_width)

    def medium(self, layout: Layout) -> Medium | None:
        if self.watermark_text is not None:
            return Picture.from_text(self.watermark_text, layout.parameters)
        return read_watermark(self.watermark, layout.parameters) if self.watermark else None
