import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import iwnerf_ns
from iwnerf_ns.capture.pictures import read_picture
from iwnerf_ns.capture.videos import spaced_frames, write_video
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.media import read_watermark
from iwnerf_ns.marks.media.image import Picture

from support import ns_train, stranger

PARAMETERS = 36864
BANDS = np.repeat(np.uint8([[[255, 0, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0]]]), 8, 1).repeat(16, 0)
GREY = np.uint8([[0, 85, 170, 255]]).repeat(8, 1).repeat(16, 0)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


SAVED_AS = {
    "palette.png": (BANDS, lambda path: Image.fromarray(BANDS).quantize(4).save(path)),
    "cmyk.jpg": (BANDS, lambda path: Image.fromarray(BANDS).convert("CMYK").save(path, quality=100)),
    "turned.jpg": (
        BANDS,
        lambda path: Image.fromarray(np.rot90(BANDS)).save(path, quality=100, subsampling=0, exif=exif(6)),
    ),
    "mirrored.png": (BANDS, lambda path: Image.fromarray(BANDS[:, ::-1]).save(path, exif=exif(2))),
    "misnamed.jpg": (BANDS, lambda path: Image.fromarray(BANDS).save(path, "WEBP", lossless=True)),
    "still.gif": (BANDS, lambda path: Image.fromarray(BANDS).save(path)),
    "sixteen.png": (GREY, lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path)),
    "grey-alpha.png": (GREY, lambda path: Image.fromarray(GREY).convert("LA").save(path)),
    "one-bit.png": (255 * (GREY > 100), lambda path: Image.fromarray(GREY > 100).save(path)),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_gives_the_picture_that_a_person_sees(name, tmp_path):
    expected, save = SAVED_AS[name]
    save(tmp_path / name)
    pixels = read_watermark(tmp_path / name, PARAMETERS).content.pixels[0]
    assert pixels.shape == (16, 32, 3)
    assert np.abs(pixels - np.atleast_3d(expected).astype(int)).max() <= 4


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_a_wordmark_of_any_colour_on_transparency_stays_visible(tmp_path_factory, color):
    pixels, path = np.full((40, 120, 4), (*color, 0), np.uint8), tmp_path_factory.mktemp("mark") / "a.png"
    pixels[15:25, 10:110, 3] = 255
    Image.fromarray(pixels).save(path)
    shown = read_watermark(path, PARAMETERS).content.pixels[0].astype(int)
    assert shown[20, 60].tolist() == list(color)
    assert np.abs(shown[20, 60] - shown[0, 0]).max() >= 50


def test_a_large_picture_shrinks_and_keeps_its_shape(tmp_path):
    Image.fromarray(BANDS).resize((3000, 1000)).save(tmp_path / "wide.jpg")
    assert read_watermark(tmp_path / "wide.jpg", PARAMETERS).content.shape == (1, 78, 235, 3)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_read_small_is_as_sharp_as_one_decoded_whole(orientation, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(60, 80), dtype=np.uint8)
    Image.fromarray(noise).resize((1280, 960)).save(tmp_path / "a.jpg", quality=95, exif=exif(orientation))
    whole = Image.fromarray(read_picture(tmp_path / "a.jpg"))
    expected = whole.resize((whole.width // 8, whole.height // 8), Image.Resampling.LANCZOS)
    assert np.abs(read_picture(tmp_path / "a.jpg", expected.size) - np.array(expected, float)).mean() < 1.5


def test_postscript_is_never_handed_to_ghostscript(tmp_path):
    Image.fromarray(BANDS).save(tmp_path / "a.png", "EPS")
    with pytest.raises(iwnerf_ns.InputError, match="cannot identify"):
        read_picture(tmp_path / "a.png")


def test_a_playlist_does_not_open_the_files_it_names(tmp_path):
    write_video(tmp_path / "real.mp4", [BANDS] * 3, 2)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    assert len(list(spaced_frames(tmp_path / "real.mp4"))) == 3
    with pytest.raises(iwnerf_ns.InputError):
        list(spaced_frames(tmp_path / "list.mp4"))


def write_tone(path, seconds, pitch=700):
    samples = 9000 * np.sin(2 * np.pi * pitch * np.arange(int(44100 * seconds)) / 44100)
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 44100, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").repeat(2).tobytes())
    return path


def test_media_past_their_limits_are_refused(tmp_path):
    write_video(tmp_path / "long.mp4", [BANDS] * 30, 2)
    Image.new("RGB", (9, 9)).save(tmp_path / "flat.png")
    cases = {
        tmp_path / "long.mp4": "10 s",
        write_tone(tmp_path / "long.wav", 8): "5.1 s",
        tmp_path / "flat.png": "flat",
    }
    for path, cause in (cases | {write_tone(tmp_path / "silent.wav", 1, pitch=0): "silent"}).items():
        with pytest.raises(iwnerf_ns.InputError, match=cause):
            read_watermark(path, PARAMETERS)
    with pytest.raises(iwnerf_ns.InputError, match="120"):
        Picture.from_text("a" * 121, PARAMETERS)


@pytest.fixture
def round_trip(small_scene, tmp_path):
    def run(method="iw-nerf-lite", **flags):
        folder = ns_train(method, data=small_scene, output_dir=tmp_path, key=tmp_path / "k.iwkey", **flags)
        report = iwnerf_ns.extract(folder, tmp_path / "k.iwkey", tmp_path / "out")
        assert report.proven
        assert report.weights.lossless
        stranger(Key.load(tmp_path / "k.iwkey"), 0).save(tmp_path / "wrong.iwkey")
        assert not iwnerf_ns.extract(folder, tmp_path / "wrong.iwkey", radiance=False).proven
        return report

    return run


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_a_clip_comes_back_playable(round_trip, tmp_path, suffix, capsys):
    frames, path = (
        [np.roll(GREY, 4 * index, 1)[..., None].repeat(3, 2) for index in range(4)],
        tmp_path / f"clip.{suffix}",
    )
    if suffix == "gif":
        Image.fromarray(frames[0]).save(
            path, save_all=True, append_images=list(map(Image.fromarray, frames[1:])), duration=250
        )
    else:
        write_video(path, frames, 4)
    assert round_trip(watermark=path, watermark_steps=150).watermark.kind == "video"
    assert "fitting the video" in capsys.readouterr().out
    played = list(spaced_frames(tmp_path / "out" / "watermark.mp4"))
    assert [seconds for seconds, _ in played] == pytest.approx([0, 0.25, 0.5, 0.75])
    assert np.abs(np.array([pixels for _, pixels in played], int) - frames).mean() < 10


def test_a_sound_comes_back_at_its_pitch(round_trip, tmp_path):
    round_trip(watermark=write_tone(tmp_path / "tone.wav", 0.5), watermark_steps=150)
    with wave.open(str(tmp_path / "out" / "watermark.wav")) as file:
        samples, rate = np.frombuffer(file.readframes(10**6), "<i2"), file.getframerate()
    assert len(samples) / rate == pytest.approx(0.5, abs=0.02)
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(700, abs=25)


def test_a_scene_comes_back_as_new_views_and_a_turntable(round_trip, small_scene, tmp_path):
    assert round_trip(watermark=small_scene, watermark_steps=300).watermark.psnr > 19
    assert Image.open(tmp_path / "out" / "watermark.png").size == (128, 32)
    turntable = [pixels for _, pixels in spaced_frames(tmp_path / "out" / "watermark.mp4")]
    front, back = turntable[0], turntable[len(turntable) // 2]
    assert np.abs(front.astype(int) - back).mean() > 5


@pytest.mark.parametrize(("expansion", "by_neurons"), [("horizontal", 1 / 4), ("vertical", 2 / 3), ("mixed", 13 / 12)])
def test_each_expansion(round_trip, expansion, by_neurons):
    report = round_trip(watermark_text="A", watermark_steps=100, expansion=expansion)
    assert report.key.expansion_rate["neurons"] == pytest.approx(by_neurons)
    assert report.watermark.psnr > 18


@pytest.mark.parametrize(("method", "by_neurons"), [("iw-nerf", 2 / 3), ("iw-nerf-paper", 22 * 256 / (12 * 128) - 1)])
def test_the_other_presets(round_trip, method, by_neurons):
    assert round_trip(method, watermark_text="A").key.expansion_rate["neurons"] == pytest.approx(by_neurons)
