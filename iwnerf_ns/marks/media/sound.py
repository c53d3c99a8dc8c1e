"""A few seconds of sound, held as a spectrogram: far more of that fits than of a waveform."""

import wave
from pathlib import Path
from typing import Any

import av
import numpy as np

from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.capture.videos import open_media
from iwnerf_ns.errors import InputError
from iwnerf_ns.marks.media import Function, Medium

RATE = 8000
WINDOW, HOP = 256, 64
RANGE_DB = 60
SAMPLES_PER_PARAMETER = 1.1


def _transform() -> Any:
    from scipy.signal import ShortTimeFFT

    return ShortTimeFFT.from_window("hann", RATE, WINDOW, WINDOW - HOP)


class Sound(Medium):
    suffixes = (".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff")
    output = "watermark.wav"
    steps = 3000

    @classmethod
    def read(cls, path: Path, parameters: int) -> Medium:
        limit = parameters * SAMPLES_PER_PARAMETER
        resampler = av.AudioResampler("flt", "mono", RATE)
        samples: list[float] = []
        with open_media(path, "sound") as container:
            for frame in container.decode(audio=0):
                samples += [value for part in resampler.resample(frame) for value in part.to_ndarray()[0]]
                if len(samples) > limit:
                    raise InputError(f"the watermark {path} is longer than the {limit / RATE:.1f} s that fit")
            samples += [value for part in resampler.resample(None) for value in part.to_ndarray()[0]]
        if len(samples) < WINDOW or not any(samples):
            raise InputError(f"the watermark {path} is silent")
        magnitude = np.abs(_transform().stft(np.array(samples)))[::-1]
        decibels = 20 * np.log10(magnitude / magnitude.max() + 1e-9)
        return cls.of(to_pixels(1 + decibels / RANGE_DB)[None, ..., None], rate=RATE)

    def write(self, pixels: Pixels, function: Function, path: Path) -> None:
        """Recover the phase by Griffin and Lim's iteration, with momentum."""
        transform, levels = _transform(), pixels[0, ::-1, :, 0] / 255
        magnitude = 10 ** ((levels - 1) * RANGE_DB / 20) * (levels > 0)
        length = (magnitude.shape[1] - WINDOW // HOP + 1) * HOP
        spectrum = previous = magnitude * np.exp(2j * np.pi * np.random.default_rng(0).random(magnitude.shape))
        for _ in range(32):
            samples = transform.istft(magnitude * np.exp(1j * np.angle(spectrum)), k1=length)
            rebuilt = transform.stft(samples)
            spectrum, previous = rebuilt + 0.9 * (rebuilt - previous), rebuilt
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((samples * 30000 / max(np.abs(samples).max(), 1e-9)).astype("<i2").tobytes())


MEDIUM = Sound
