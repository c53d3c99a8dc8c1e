"""Getting a run its key: a new one, or on resume its own, and the same one on every rank."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.distributed as dist

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.field.checkpoint import Checkpoint, run_folder, same_tensors
from iwnerf_ns.marks.key import Key, KeyData
from iwnerf_ns.marks.keyring import keyring_folder, load_keys
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.text import say

if TYPE_CHECKING:
    from iwnerf_ns.plugin.config import IwTrainerConfig

RECEIPT_FILE = "released.json"
"""In a run folder: the statement of its release, from which a lost record can be made again."""


@dataclass(frozen=True)
class RunKey:
    key: Key
    """A new one has no file yet."""
    released: bool = False
    """Whether a model has been handed out under it."""


def key_for_run(config: "IwTrainerConfig", carrier: Carrier, resumed: Checkpoint | None, device: str) -> RunKey | None:
    """Rank 0 alone touches key files. It passes the others the key, or its reason for refusing."""
    own: RunKey | None = None
    outcome: list[tuple[KeyData, bool] | InputError | None] = [None]
    if not dist.is_initialized() or dist.get_rank() == 0:
        try:
            own = _resumed_key(config, resumed) if resumed else _new_key(config, carrier, device)
            outcome[0] = (own.key.data, own.released) if own else None
        except (InputError, OSError) as error:
            outcome[0] = InputError(str(error))
    if dist.is_initialized():
        dist.broadcast_object_list(outcome, src=0, device=torch.device(device))
    if isinstance(shared := outcome[0], InputError):
        raise shared
    return own or (RunKey(Key(shared[0]), shared[1]) if shared else None)


def _new_key(config: "IwTrainerConfig", carrier: Carrier, device: str) -> RunKey | None:
    if config.unmarked:
        return None
    from iwnerf_ns.evidence.watermark import read_block

    layout = config.layout(carrier)
    medium = config.medium(layout)
    assert medium is not None
    say(f"Watermark: fitting the {medium.content.kind} into {layout.depth} x {layout.width} neurons...")
    key = Key.create(
        carrier,
        layout,
        medium,
        label=config.label,
        scene=config.experiment_name or "",
        radiance=config.strength > 0,
        steps=config.watermark_steps,
        device=device,
    )
    fitted, rates = read_block(key, key.block), layout.expansion_rates(carrier)
    say(
        f"           {fitted.psnr:.1f} dB, SSIM {fitted.ssim:.3f}; {layout.expansion(carrier)} expansion, rate "
        f"{rates['parameters']:.2f} by parameters and {rates['neurons']:.2f} by neurons"
    )
    return RunKey(key)


def find_own_key(saved: Checkpoint, source: Path | None) -> Key:
    """The key, in `source` or the keyring, whose frozen block this model holds bit for bit."""
    if saved.training and not saved.training.marked:
        raise InputError(f"{saved.source} is unmarked, and marks cannot be added later; train afresh")
    shapes = {name: matrix.shape for name, matrix in saved.mlp.items()}
    for key in load_keys(source):
        if shapes == key.data.carrier.shapes() and np.array_equal(key.masks.take(saved.mlp), key.block):
            return key
    place = f"{source} is not" if source else f"no key in {keyring_folder()} is"
    raise InputError(f"{place} the key of {saved.source}; name its own with --key")


def require_released_mlp(saved: Checkpoint, records: list[Record]) -> None:
    """All models that go out under one key share one MLP. Where two differ, what they share is the frozen block."""
    if records and not any(same_tensors(record.model().mlp, saved.mlp) for record in records):
        raise InputError(
            f"another checkpoint was released under this key on {records[0].statement.released}, and beside "
            f"{saved.source} it would give the watermark away; resume the released one, or train afresh"
        )


def _resumed_key(config: "IwTrainerConfig", saved: Checkpoint) -> RunKey | None:
    marks = config.key or config.watermark or config.watermark_text or config.label
    if saved.training and not saved.training.marked and not marks:
        return None
    key = find_own_key(saved, config.key)
    data = key.data
    if config.unmarked:
        raise InputError(f"{saved.source} is marked; drop --unmarked")
    if config.label not in ("", data.label):
        raise InputError(
            f'{saved.source} has the label "{data.label}", which a resume cannot change; '
            "train afresh for another licensee"
        )
    sizes = (config.watermark_depth, config.watermark_width, config.expansion)
    own_sizes = (data.layout.depth, data.layout.width, data.layout.expansion(data.carrier))
    resized = any(asked not in (None, own) for asked, own in zip(sizes, own_sizes, strict=True))
    if resized or ((medium := config.medium(data.layout)) and medium.content.data != data.watermark.data):
        raise InputError(f"{saved.source} holds another watermark, which a resume cannot change")
    if config.radiance_strength and not data.radiance:
        raise InputError(f"{saved.source} has no colour mark, which a resume cannot add; drop --radiance-strength")
    records = find_records([key])[key.id].whole()
    require_released_mlp(saved, records)
    # Its record may have been lost.
    released = bool(records) or saved.training is None or (run_folder(Path(saved.source)) / RECEIPT_FILE).exists()
    if released:
        say("This key has been released, so the MLP is held as it went out, and only the grids train on.")
    return RunKey(key, released)
