"""The public release, of a NeRF or of a splat."""

from pathlib import Path

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import find_checkpoint, require_checkpoint
from iwnerf_ns.files import Location, require_empty
from iwnerf_ns.marks.copies import checked_label
from iwnerf_ns.points.formats.kinds import find_file, is_splat
from iwnerf_ns.stamp.receipt import Receipt


def release(model: Location, output_dir: Location, key: Location | None = None, label: str | None = None) -> Receipt:
    """Write the folder to hand to one licensee, as `ns-iw-release` does.

    Args:
        model: A run or release folder, its config.yml, its checkpoint, or a splat. If unmarked, it gets a key.
        output_dir: A new folder.
        key: The model's key, or where to make an unmarked model's. By default, in the keyring.
        label: The licensee. A new one gets a new copy. By default, the key's own.

    Raises:
        InputError: The key or the master is not there, a mark does not verify, the label is refused, the key's
            earlier release has other weights, or `output_dir` is in use.
    """
    require_empty(Path(output_dir))
    label = None if label is None else checked_label(label)
    source = None if key is None else Path(key)
    if source and source.resolve().is_relative_to(Path(output_dir).resolve()):
        raise InputError(f"{source} is inside the folder to hand out; keep the key elsewhere")
    if find_checkpoint(Path(model)) not in (None, Path(model)) or not (found := find_file(Path(model))):
        from iwnerf_ns.stamp.nerf_release import release_nerf  # It loads torch.

        return release_nerf(require_checkpoint(Path(model)), Path(output_dir), source, label)
    path, kind = found
    if not is_splat(kind):
        raise InputError(f"{path} is a point cloud or a mesh, which cannot be stamped; export one from a copy instead")
    from iwnerf_ns.stamp.splat_release import release_splat  # It loads numba.

    return release_splat(path, kind, Path(output_dir), source, label)
