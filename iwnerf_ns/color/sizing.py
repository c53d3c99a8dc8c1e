"""How large and how strong a scene's patterns are. No pattern takes part, so what comes of this may be hashed."""

import math

import numpy as np

from iwnerf_ns.color.pattern import Lattice, Lattices

CELL_PIXELS = 6.0
"""The finest cell, in the photos' pixels. Finer ones are lost to JPEG, and coarser ones are too few."""
SMALLEST_CELL_PIXELS = 3.0
CELLS_IN_VIEW = 700
"""z cannot exceed the root of the number of nodes shown, so a small object gets finer cells."""
GAINS = {1: (1.0, 0.18, 0.18), 2: (0.75, 0.12, 0.12), 4: (0.35, 0.06, 0.06)}
"""By multiple of the finest cell. Luma is what survives; chroma is for the thief who attacks luma alone."""
COST_DB = 0.07
"""What a stamp may add to the scene's held-out error."""
AMPLITUDES = (0.0035, 0.006)
"""Under the first, rounding to 8 bits hides too much. Over the second, plain surfaces look mottled."""
AMPLITUDE_WITHOUT_PHOTOS = 0.0045


def plan_lattices(pixel: float, surface_pixels: float, smallest_cell: float) -> Lattices:
    """
    Args:
        pixel: The width of a photo's pixel in the unit cube.
        surface_pixels: How many of a photo's pixels show a surface.
        smallest_cell: The finest that the scene can hold.
    """
    cell_pixels = float(np.clip(math.sqrt(surface_pixels / CELLS_IN_VIEW), SMALLEST_CELL_PIXELS, CELL_PIXELS))
    finest = min(max(cell_pixels * pixel, smallest_cell), 0.25)
    return tuple(Lattice(multiple * finest, gains) for multiple, gains in GAINS.items())


def plan_amplitude(held_out_psnr: float | None, coverage: float) -> float:
    """The root mean square change to a surface's colour. `coverage` is the share of a photo that shows a surface."""
    if held_out_psnr is None:
        return AMPLITUDE_WITHOUT_PHOTOS
    allowed_error = 10 ** (-held_out_psnr / 10) * (10 ** (COST_DB / 10) - 1)
    return float(np.clip(math.sqrt(allowed_error / coverage), *AMPLITUDES))
