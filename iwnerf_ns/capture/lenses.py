"""A listed camera to a lens in nerfstudio's terms. A lens that cannot be traced exactly is refused."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from iwnerf_ns.capture import pictures
from iwnerf_ns.errors import InputError

Lens = dict[str, Any]
"""camera_model, fl_x, fl_y, cx, cy, w, h, distortion_params and perhaps fisheye_crop_radius."""

PERSPECTIVE, FISHEYE, FISHEYE624, PANORAMA = "OPENCV", "OPENCV_FISHEYE", "FISHEYE624", "EQUIRECTANGULAR"
MODELS = {
    **dict.fromkeys(("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"), PERSPECTIVE),
    **dict.fromkeys(("SIMPLE_FISHEYE", "FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"), FISHEYE),
    **dict.fromkeys(("OPENCV_FISHEYE", "THIN_PRISM_FISHEYE"), FISHEYE),
    **dict.fromkeys(("FISHEYE624", "RAD_TAN_THIN_PRISM_FISHEYE"), FISHEYE624),
    **{name: name for name in (PANORAMA, "OMNIDIRECTIONALSTEREO_L", "OMNIDIRECTIONALSTEREO_R", "VR180_L", "VR180_R")},
    "ORTHOPHOTO": "ORTHOPHOTO",
}
"""COLMAP's and nerfstudio's names, to the model that traces each."""
COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")
COEFFICIENTS_624 = ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "s1", "s2", "s3", "s4")
NUMBERS: tuple[str, ...] = ("w", "h", "cx", "cy", "fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov")
NUMBERS += (*COEFFICIENTS_624, "fisheye_crop_radius")
UNTRACEABLE_TERMS = {"FULL_OPENCV": ("k4", "k5", "k6"), "THIN_PRISM_FISHEYE": ("sx1", "sy1")}
NGP_MODELS = {
    "is_fisheye": FISHEYE,
    "latlong": PANORAMA,
    "equirectangular": "instant-ngp's equal-area equirectangular",
    "orthographic": "instant-ngp's orthographic",
    "ftheta_p1": "instant-ngp's f-theta",
}
"""instant-ngp names a lens by which key is set."""


def read_lens(entry: dict[str, Any], photo: Path) -> Lens:
    model = _model(entry, photo)
    entry = {key: value for key, value in entry.items() if value is not None}
    entry |= {key: _number(entry[key], key, photo) for key in NUMBERS if key in entry}
    if "w" in entry and "h" in entry:
        width, height = round(entry["w"]), round(entry["h"])
    else:
        stored, shown = pictures.sizes(photo)
        width, height = shown or stored

    across, down = _focal(entry, "x", width), _focal(entry, "y", height)
    if entry.get("latlong") or (model == PANORAMA and not (across or down)):
        # In nerfstudio's panoramas, a focal length is the pixels in half a turn.
        across, down = width / 2, height
    lens: Lens = {"fl_x": across or down, "fl_y": down or across, "w": width, "h": height}
    if not all(0 < value < math.inf for value in lens.values()):
        raise InputError(f"{photo} has no usable focal length or size (fl_x or camera_angle_x, w, h)")

    names = COEFFICIENTS_624 if model == FISHEYE624 else COEFFICIENTS
    listed = entry.get("distortion_params") or [entry.get(name, 0) for name in names]
    coefficients = [_number(value, "distortion_params", photo) for value in listed]
    if len(coefficients) != len(names):
        raise InputError(f"{photo} has {len(coefficients)} distortion_params; its lens takes {', '.join(names)}")
    lens |= {"cx": entry.get("cx", width / 2), "cy": entry.get("cy", height / 2)}
    if model in (FISHEYE, FISHEYE624) and entry.get("fisheye_crop_radius"):
        lens["fisheye_crop_radius"] = entry["fisheye_crop_radius"]
    return lens | {"camera_model": model, "distortion_params": coefficients}


def _number(value: Any, key: str, photo: Path) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(value)):
            return number
    raise InputError(f"the camera of {photo} has {key} = {value!r:.40}, which is not a number")


def _model(entry: dict[str, Any], photo: Path) -> str:
    flagged = next((model for key, model in NGP_MODELS.items() if entry.get(key)), None)
    name = flagged or str(entry.get("camera_model") or PERSPECTIVE).strip().upper()
    if name not in MODELS or any(entry.get(term) for term in UNTRACEABLE_TERMS.get(name, ())):
        raise InputError(
            f"{photo} has the lens model {name}, which nerfstudio cannot trace; "
            "undistort the photos first, as colmap image_undistorter does"
        )
    return MODELS[name]


def _focal(entry: dict[str, Any], axis: str, side: int) -> float:
    """In pixels, or 0 if none is listed for this axis."""
    if f"fl_{axis}" in entry:
        return entry[f"fl_{axis}"]
    angle = entry.get(f"camera_angle_{axis}") or math.radians(entry.get(f"{axis}_fov", 0))
    return side / 2 / math.tan(angle / 2) if angle else 0.0
