"""Getting a run its key: a new one, or on resume its own, and the same one on every rank."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.distributed as dist
from nerfstudio.utils.rich_utils import CONSOLE

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.marks.key import Key, KeyData
from iwnerf_ns.marks.keyring import keyring_folder, load_keys, new_key_path

if TYPE_CHECKING:
    from iwnerf_ns.plugin.config import IwTrainerConfig


def key_for_run(config: "IwTrainerConfig", carrier: Carrier, resumed: Checkpoint | None, device: str) -> Key | None:
    """Rank 0 alone touches key files. It passes the others the key, or its reason for refusing."""
    key: Key | None = None
    outcome: list[KeyData | InputError | None] = [None]
    if not dist.is_initialized() or dist.get_rank() == 0:
        try:
            key = _resumed_key(config, resumed) if resumed else _new_key(config, carrier, device)
            outcome[0] = key.data if key else None
        except (InputError, OSError) as error:
            outcome[0] = InputError(str(error))
    if dist.is_initialized():
        dist.broadcast_object_list(outcome, src=0, device=torch.device(device))
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return key or (Key(outcome[0]) if outcome[0] else None)


def _new_key(config: "IwTrainerConfig", carrier: Carrier, device: str) -> Key | None:
    if config.unmarked:
        return None
    from iwnerf_ns.evidence.watermark import read_block

    layout = config.layout(carrier)
    medium = config.medium(layout)
    assert medium is not None
    CONSOLE.print(f"Fitting the watermark into {layout.depth} x {layout.width} neurons...")
    key = Key.create(
        carrier,
        layout,
        medium,
        label=config.label,
        scene=config.experiment_name or "",
        radiance=config.radiance_strength > 0,
        steps=config.watermark_steps,
        device=device,
    )
    key.save(config.key or new_key_path(key))
    fitted, rates = read_block(key, key.block), layout.expansion_rates(carrier)
    CONSOLE.print(
        f"Watermark ({medium.content.kind}) fitted: {fitted.psnr:.1f} dB, SSIM {fitted.ssim:.3f}. "
        f"{layout.expansion(carrier).capitalize()} expansion, rate {rates['parameters']:.2f} by parameters "
        f"and {rates['neurons']:.2f} by neurons."
    )
    CONSOLE.print(f"Key written to {key.path}. Back it up: it is the proof.", markup=False, soft_wrap=True)
    return key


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


def _resumed_key(config: "IwTrainerConfig", saved: Checkpoint) -> Key | None:
    if saved.training and not saved.training.marked and not (config.key or config.watermark or config.watermark_text):
        return None
    key = find_own_key(saved, config.key)
    if config.unmarked:
        raise InputError(f"{saved.source} is marked; drop --unmarked")
    if (medium := config.medium(key.data.layout)) and medium.content.data != key.data.watermark.data:
        raise InputError(f"{saved.source} holds another watermark, which a resume cannot change")
    return key
