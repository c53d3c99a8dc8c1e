"""The checkpoint format: weights, and a header from which the scene can be rebuilt with nothing else."""

import hashlib
import io
import json
import re
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.capture.layouts import MAX_FRAMES
from iwnerf_ns.capture.photos import PhotoFile
from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.field.architecture import MAX_WIDTH, Architecture, Space
from iwnerf_ns.field.archive import Archive, StoredTensor
from iwnerf_ns.files import PARTIAL, atomic_write
from iwnerf_ns.geometry.camera import Matrix, View, cube_faces

if TYPE_CHECKING:
    from iwnerf_ns.field.scene import Scene

FORMAT = 2
MODELS_FOLDER = "nerfstudio_models"
SUFFIXES = (".ckpt", ".pt", ".pth")
MLP = "scene.mlp.weights."
GRID = "scene.grid.table"
MAX_SUSPECT_WIDTH = 2 * MAX_WIDTH
PANORAMA, FISHEYES = 3, (2, 9)
WIDE_FISHEYE = 2.6
"""Radians across."""
Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class StoredCamera:
    view: View
    distortion: tuple[float, ...] = ()
    model: int = 1
    """nerfstudio's CameraType."""

    def pinhole_views(self) -> list[View]:
        """Itself or, for a panorama or a fisheye, the faces of a cube that it covers."""
        view = self.view
        if self.model == PANORAMA:
            # Its `fx` is the pixels in half a turn.
            return cube_faces(view.matrix, view.fx / np.pi)
        if self.model in FISHEYES and min(view.width, view.height) / view.fx > WIDE_FISHEYE:
            return cube_faces(view.matrix, view.fx)[:5]
        return [view]


Cameras = Annotated[list[StoredCamera], Meta(min_length=1, max_length=MAX_FRAMES)]


@dataclass(frozen=True)
class Header:
    method: str
    architecture: Architecture
    space: Space
    train: Cameras
    test: Cameras
    transform: Matrix = (1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0)
    scale: float = 1.0
    """With `transform`, what the dataparser did to the dataset's poses."""
    box: tuple[float, float, float, float, float, float] = (-1.0, -1.0, -1.0, 1.0, 1.0, 1.0)
    """nerfstudio's scene box."""
    format: int = FORMAT

    @property
    def views(self) -> list[View]:
        """Pinhole views of what the training cameras saw, with pixels of the same size."""
        return [view for camera in self.train for view in camera.pinhole_views()]


READERS = {1: Header, FORMAT: Header}
"""Format 1's header is a subset of format 2's."""


@dataclass(frozen=True)
class Fit:
    """How well a scene matches its photos."""

    psnr: float
    ssim: float
    """These two are on held-out photos."""
    training_psnr: float
    problem: str | None = None
    """If the scene did not fit: a sentence that says so, with the likely cause."""


@dataclass(frozen=True)
class Training:
    """What only the studio's own run folder holds. A release drops it."""

    marked: bool = False
    train: list[PhotoFile] = field(default_factory=list)
    test: list[PhotoFile] = field(default_factory=list)
    rung: int | None = None
    """The scale of the pattern that was trained in, under the name that format 1 stored."""
    strength: float = 1.0
    """Of the pattern that its copies get."""
    stamped: bool = False
    """Whether this is a copy. Until training ends, a run holds its master."""
    key_id: str | None = None
    """Only where the key has no weight mark to be found by."""
    fit: Fit | None = None
    """As it was last measured."""


@dataclass(frozen=True)
class Checkpoint:
    step: int
    tensors: Tensors
    """By name within the model, without nerfstudio's or DDP's prefixes."""
    stored_header: Header | None
    training: Training | None = None
    source: str = "the checkpoint"

    @property
    def header(self) -> Header:
        if self.stored_header is None:
            raise self.foreign()
        return self.stored_header

    @property
    def file_name(self) -> str:
        return f"step-{self.step:09d}.ckpt"

    def foreign(self) -> InputError:
        """The error for another method's checkpoint."""
        return InputError(
            f"{self.source} is not an iw-nerf checkpoint; ns-iw-extract can check images rendered from it"
        )

    def for_release(self) -> "Checkpoint":
        """Without the photos' paths and corrections."""
        tensors = {name: values for name, values in self.tensors.items() if name.startswith("scene.")}
        return replace(self, tensors=tensors, training=None)

    def to_bytes(self) -> bytes:
        self.write(buffer := io.BytesIO())
        return buffer.getvalue()

    @property
    def mlp(self) -> Tensors:
        return {name.removeprefix(MLP): value for name, value in self.tensors.items() if name.startswith(MLP)}

    @classmethod
    def read(cls, path: Path | IO[bytes], source: str | None = None, weights: bool = True) -> "Checkpoint":
        """Without torch, and without running anything in the file. Without `weights`, it has no tensors."""
        source = source or str(path)
        with reading(source, "checkpoint"), path.open("rb") if isinstance(path, Path) else path as file:
            archive = Archive(file)
            content = archive.content
            tensors = {
                without_prefixes(name): archive.array(tensor)
                for name, tensor in content.get("pipeline", content).items()
                if weights and isinstance(tensor, StoredTensor) and isinstance(name, str)
            }
            header = training = None
            if "iwnerf" in content:
                if (version := msgspec.json.decode(content["iwnerf"])["format"]) not in READERS:
                    raise InputError(f"{source} has format {version}; upgrade iw-nerf to open it")
                header = msgspec.json.decode(content["iwnerf"], type=READERS[version])
            if "iwnerf_training" in content:
                training = msgspec.convert(json.loads(content["iwnerf_training"]), Training)
            step = msgspec.convert(content.get("step", 0), Annotated[int, Meta(ge=0, lt=10**9)])
        for name, values in tensors.items():
            if not np.isfinite(values).all():
                raise InputError(f"{source} has NaN or infinite weights in {name[:80]}")
        return cls(step, tensors, header, training, source)

    def write(self, file: IO[bytes], **extra: Any) -> None:
        """Write in the form that nerfstudio's tools load."""
        import torch

        pipeline = {f"_model.{name}": torch.from_numpy(values) for name, values in self.tensors.items()}
        content = {"step": self.step, "pipeline": pipeline, "iwnerf": msgspec.json.encode(self.header).decode()}
        if self.training:
            # The standard library's JSON can hold a path that is not UTF-8.
            content["iwnerf_training"] = json.dumps(asdict(self.training))
        # Through memory, since torch hides a full disk behind an error of its own.
        torch.save(content | extra, buffer := io.BytesIO())
        file.write(buffer.getbuffer())

    def save(self, run: Path, **extra: Any) -> Path:
        """Save as the run's only checkpoint: the difference of two would show which weights are frozen.

        The new file takes the old one's place before it takes its own name, so there is always exactly one.
        """
        path = run / MODELS_FOLDER / self.file_name
        previous = next(iter(saved_steps(path.parent)), path)
        for left_by_a_kill in run.glob(f"{PARTIAL}*"):
            left_by_a_kill.unlink()
        with atomic_write(previous, scratch=run) as file:
            self.write(file, **extra)
        return previous.replace(path)

    def scene(self, device: Any = None, **options: Any) -> "Scene":
        """The field, by default on the best device. Its layers may differ in width from the header's."""
        import torch

        from iwnerf_ns.field.scene import Scene

        header = self.header
        with reading(self.source, "iw-nerf model"):
            widths = [len(self.mlp[name]) for name in header.architecture.carrier.layer_names]
            if max(widths) > MAX_SUSPECT_WIDTH:
                raise ValueError(f"a layer is wider than {MAX_SUSPECT_WIDTH}, which is the limit")
            # Tables are allocated without being touched, so a header that lies about their size costs nothing.
            scene = Scene(header.architecture, header.space, widths, blank=True, **options)
            state = {name: torch.tensor(self.tensors[f"scene.{name}"]) for name in scene.state_dict()}
            scene.load_state_dict(state)
        return scene.eval().to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def read_grid_moments(path: Path) -> dict[int, Tensors]:
    """Adam's state for each grid, if the checkpoint has it. The weights are not read."""
    with reading(path, "checkpoint"), path.open("rb") as file:
        archive = Archive(file)
        state = archive.content.get("optimizers", {}).get("grids", {}).get("state", {})
        return {
            number: {name: archive.array(each).reshape(each.shape) for name, each in own.items()}
            for number, own in state.items()
        }


def without_prefixes(name: str) -> str:
    """A tensor's name without what DDP and nerfstudio's pipeline put before it."""
    return re.sub(r"^(module\.)?(_model\.)?(module\.)?", "", name)


def tensor_sha256(values: NDArray) -> str:
    """Of its values as little-endian float32, row by row."""
    return hashlib.sha256(np.ascontiguousarray(values, "<f4").data).hexdigest()


def same_tensors(first: Tensors, second: Tensors) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def run_folder(checkpoint: Path) -> Path:
    return checkpoint.parent.parent if checkpoint.parent.name == MODELS_FOLDER else checkpoint.parent


def saved_steps(folder: Path) -> list[Path]:
    """A folder's checkpoints, the latest first."""
    return sorted((path for path in folder.glob("step-*.ckpt") if path.stem[5:].isdigit()), reverse=True)


def find_checkpoint(model: Path) -> Path | None:
    """The checkpoint that a run folder, its config.yml (never opened) or a file stands for."""
    if not model.exists():
        raise InputError(f"{model} does not exist")
    if model.is_file() and model.suffix not in (".yml", ".yaml"):
        return model if model.suffix.lower() in SUFFIXES or zipfile.is_zipfile(model) else None
    folder = model if model.is_dir() else model.parent
    found = saved_steps(folder / MODELS_FOLDER) or saved_steps(folder)
    if not found:
        found = [path for place in (folder / MODELS_FOLDER, folder) for path in place.glob("[!.]*.ckpt")]
        found = found or sorted(folder.glob(f"*/{MODELS_FOLDER}/step-*.ckpt"))
        if len(found) > 1:
            raise InputError(f"{folder} holds several models; name one, such as {found[-1]}")
    return found[0] if found else None


def require_checkpoint(model: Path) -> Path:
    """`find_checkpoint`, or InputError."""
    if (path := find_checkpoint(model)) is None:
        raise InputError(f"{model} is not a run folder, a release folder, a config.yml beside one, or a checkpoint")
    return path
