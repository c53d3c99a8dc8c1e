"""Getting a run its key: a new one, or on resume its own, and the same one on every rank."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist

from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.watermark import read_block
from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.field.checkpoint import Checkpoint, Tensors, run_folder
from iwnerf_ns.marks.copies import checked_label
from iwnerf_ns.marks.key import Key, KeyData
from iwnerf_ns.marks.weight_mark import WeightMark
from iwnerf_ns.plugin.options import Options
from iwnerf_ns.stamp.owner import NOTE_FILE, Owner, find_own_key, is_unmarked
from iwnerf_ns.text import say


@dataclass(frozen=True)
class RunKey:
    key: Key
    """A new one has no file yet."""
    released: bool = False
    """Whether a model has been handed out under it."""
    master: Tensors | None = None
    """What to carry on from, if the checkpoint that was named is a copy."""


def key_for_run(config: Options, carrier: Carrier, resumed: Checkpoint | None, device: str) -> RunKey | None:
    """Rank 0 alone touches key files. It passes the others the key, or its reason for refusing."""
    own: RunKey | None = None
    outcome: list[tuple[KeyData, bool, Tensors | None] | InputError | None] = [None]
    if not dist.is_initialized() or dist.get_rank() == 0:
        try:
            own = _resumed_key(config, resumed) if resumed else _new_key(config, carrier, device)
            outcome[0] = (own.key.data, own.released, own.master) if own else None
        except (InputError, OSError) as error:
            outcome[0] = InputError(str(error))
    if dist.is_initialized():
        dist.broadcast_object_list(outcome, src=0, device=torch.device(device))
    if isinstance(shared := outcome[0], InputError):
        raise shared
    return own or (RunKey(Key(shared[0]), *shared[1:]) if shared else None)


def _new_key(config: Options, carrier: Carrier, device: str) -> RunKey | None:
    if config.unmarked:
        return None
    layout = config.layout(carrier)
    medium = config.medium(layout)
    assert medium is not None
    say(f"Watermark: fitting the {medium.content.kind} into {layout.depth} x {layout.width} neurons...")
    mark = WeightMark.fitted(carrier, layout, medium, config.watermark_steps, device)
    fitted, rates = read_block(mark, mark.block), mark.expansion_rates
    say(
        f"           {fitted.psnr:.1f} dB, SSIM {fitted.ssim:.3f}; {layout.expansion(carrier)} expansion, rate "
        f"{rates['parameters']:.2f} by parameters and {rates['neurons']:.2f} by neurons"
    )
    return RunKey(Key.create(mark, checked_label(config.label), config.experiment_name or "", config.strength > 0))


def _resumed_key(config: Options, saved: Checkpoint) -> RunKey | None:
    if is_unmarked(saved):
        if config.key or config.watermark or config.watermark_text or config.label:
            raise InputError(f"{saved.source} is unmarked, and a resume cannot mark it; ns-iw-release can stamp it")
        return None
    owner = Owner.of(saved, find_own_key(saved, config.key))
    _refuse_changes(config, saved, owner.key)
    owner.require_released_mlp(saved)
    # The keyring may have been restored from before the release.
    released = bool(owner.released) or saved.training is None or (run_folder(Path(saved.source)) / NOTE_FILE).exists()
    if released and owner.key.weight_mark:
        say("This key has been released, so the MLP is held as it went out, and only the grids train on.")
    return RunKey(owner.key, released, owner.record.model().tensors if owner.record else None)


def _refuse_changes(config: Options, saved: Checkpoint, key: Key) -> None:
    if config.unmarked:
        raise InputError(f"{saved.source} is marked; drop --unmarked")
    if checked_label(config.label) not in ("", checked_label(key.data.label)):
        raise InputError(
            f'the key of {saved.source} has the label "{key.data.label}", which a resume cannot change; '
            "ns-iw-release --label makes a copy for another licensee"
        )
    if _asks_for_another_watermark(config, key.weight_mark):
        raise InputError(f"{saved.source} holds another watermark, which a resume cannot change")
    if config.radiance_strength and key.data.colors == "none":
        raise InputError(f"{saved.source} has no colour mark, which a resume cannot add; drop --radiance-strength")


def _asks_for_another_watermark(config: Options, mark: WeightMark | None) -> bool:
    if mark is None:
        return bool(config.watermark or config.watermark_text)
    sizes = (config.watermark_depth, config.watermark_width, config.expansion)
    own_sizes = (mark.layout.depth, mark.layout.width, mark.layout.expansion(mark.carrier))
    resized = any(asked not in (None, own) for asked, own in zip(sizes, own_sizes, strict=True))
    medium = None if resized else config.medium(mark.layout)
    return resized or bool(medium and medium.content.data != mark.watermark.data)
