"""Leaks as they arrive: in archives, in folders, among other things, and cut into long videos."""

import gzip
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import zipfile

import numpy as np
import py7zr
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import sync_playwright

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.reposts import other_picture
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.capture.videos import spaced_frames, write_video
from iwnerf_ns.cli.extract import main
from iwnerf_ns.demo.scene import orbit_view
from iwnerf_ns.files import sha256_of
from iwnerf_ns.intake import archives, walk

from support import copy_keys, named, refusal, stranger


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def pack(kind, path, files):
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif kind == "7z":
        with py7zr.SevenZipFile(path, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as archive:
            for name, data in files.items():
                archive.writestr(data, name)
    else:
        with tarfile.open(path, "w:" + kind.removeprefix("tar").removeprefix(".").removeprefix("zst")) as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        if kind == "tar.zst":
            from backports import zstd

            path.write_bytes(zstd.compress(path.read_bytes()))
    return path


def contents(download):
    return {
        file.name: file.problem or file.path.read_bytes()
        for file in walk.walk(download, lambda _: False)
        if file.problem or file.path
    }


@pytest.fixture(scope="module")
def render(demo):
    return Model.open(demo.release).shot(orbit_view(1.0, 0.33, 320)).pixels


KINDS = ["zip", "7z", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"]


@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=3), st.binary(min_size=1, max_size=40))
def test_any_nesting_of_archives_is_opened_whatever_they_are_called(tmp_path_factory, kinds, data):
    path, files = tmp_path_factory.mktemp("nested") / "download", {"é/leak": b"-" + data}
    for kind in kinds:
        files = {"inner.png": pack(kind, path, files).read_bytes()}
    ((name, found),) = contents(path).items()
    assert name.startswith("download/") and name.endswith("/é/leak") and found == b"-" + data


def test_names_in_an_archive_write_nothing_and_links_are_not_followed(tmp_path, monkeypatch):
    (scratch := tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    (download := tmp_path / "download").mkdir()
    (private := tmp_path / "private").write_bytes(b"private")
    for kind in ("zip", "tar"):
        pack(kind, download / kind, {"../../escaped": b"1", str(tmp_path / "absolute"): b"2"})
    with tarfile.open(download / "tar", "a") as archive, zipfile.ZipFile(download / "zip", "a") as other:
        link, zip_link = tarfile.TarInfo("link"), zipfile.ZipInfo("link")
        link.type, link.linkname, zip_link.external_attr = tarfile.SYMTYPE, str(private), 0o120777 << 16
        archive.addfile(link)
        other.writestr(zip_link, str(private))
    (download / "link").symlink_to(private)
    (download / "loop").symlink_to(download)
    os.mkfifo(download / "pipe")
    with py7zr.SevenZipFile(download / "7z", "w") as archive:
        archive.write(download / "link", "link")
    before, found = set(tmp_path.rglob("*")), contents(download)
    assert set(tmp_path.rglob("*")) == before
    links = {name for name, content in found.items() if content == archives.LINK}
    assert links == {"link", "loop", "pipe", "tar/link", "zip/link", "7z/link"} and len(found) == 10


def test_limits_are_refused_by_name(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 2**20)
    monkeypatch.setattr(walk, "MAX_FILES", 30)
    pack("zip", tmp_path / "bomb.zip", {"zeros": bytes(2**24)})
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(2**24)))
    pack("zip", tmp_path / "many.zip", {str(number): b"" for number in range(40)})
    files = {"a": b"a"}
    for _ in range(12):
        files = {"z": pack("zip", tmp_path / "deep.zip", files).read_bytes()}
    for name in ("bomb.zip", "bomb.gz", "many.zip", "deep.zip"):
        with refusal(capsys, name, "limit"):
            main([str(tmp_path / name), "--key", str(demo.key_file), "--output-dir", str(tmp_path / "out")])


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
def test_a_broken_download_gives_its_whole_files_and_says_that_it_is_broken(kind, tmp_path):
    noise = np.random.default_rng(0).bytes(3 * 2**20)
    path = pack(kind, tmp_path / "download", {"first": b"whole", "second": noise})
    path.write_bytes(path.read_bytes()[: -(2**19)])
    found = contents(path)
    assert b"whole" in found.values() and "not a readable archive" in found["download"]


def test_a_release_is_found_deep_in_a_zip_beside_other_things(demo, tmp_path):
    shutil.copytree(demo.release, tmp_path / "site/a/b/c/d")
    Image.fromarray(other_picture(200, 150, np.random.default_rng(0))).save(tmp_path / "site/stray.jpg")
    (tmp_path / "site/cut.png").write_bytes((demo.scene / "train/0.png").read_bytes()[:500])
    download = shutil.make_archive(tmp_path / "site", "zip", tmp_path / "site")
    report = iwnerf_ns.extract(download, demo.key_file, tmp_path / "out")
    model = "site.zip/a/b/c/d/nerfstudio_models/step-000000899.ckpt"
    assert (report.outcome, named(report), [place.path for place in report.found]) == ("proven", ["Demo"], [model])
    assert report.suspect_sha256 == sha256_of(tmp_path / "site.zip")
    assert len(report.examined) == 6 and [file.path for file in report.examined if file.tested] == [model]
    assert all(file.note for file in report.examined if file.kind != "archive")
    for name in ("report.json", "report.html"):
        assert not re.search(r"iw-nerf-\w|pytest", (tmp_path / "out" / name).read_text())
    # The cut picture might have been a leak, so finding nothing is not the whole answer.
    assert iwnerf_ns.extract(download, demo.wrong_key(tmp_path)).outcome == "not-tested"


def test_one_render_among_many_pictures_is_found_and_an_original_photo_is_not(demo, tmp_path):
    download = ATTACKS["download"](pictures=25, resize=2).run(Model.open(demo.release), tmp_path).path
    report = iwnerf_ns.extract(download, demo.key_file)
    assert (named(report), len(report.examined), sum(file.tested for file in report.examined)) == (["Demo"], 29, 1)
    assert report.found[0].path.startswith("download.tar.gz/download.tar/pack/extras/pictures.zip/gallery/")
    photo = pack("zip", tmp_path / "photo.zip", {"a": (demo.scene / "test/0.png").read_bytes()})
    assert iwnerf_ns.extract(photo, demo.key_file).outcome == "not-found"


def test_one_of_two_keys_without_its_record_is_not_tested(demo, tmp_path, capsys):
    keys = copy_keys(demo.folder, tmp_path / "keys")
    stranger(demo.key, 1).save(keys / "lost.iwkey")
    report = iwnerf_ns.extract(demo.scene / "test/0.png", keys)
    assert (report.outcome, report.examined[0].tested) == ("not-tested", True)
    assert "lost.iwkey" in capsys.readouterr().err and "lost" not in " ".join(report.notes)


@pytest.fixture(scope="module")
def long_video(demo, tmp_path_factory):
    attack = ATTACKS["long-video"](length=20, height=360, fps=6, resize=2, qp=16)
    return attack.run(Model.open(demo.release), tmp_path_factory.mktemp("video")).path


@pytest.mark.parametrize("container", [["-f", "mp4"], ["-f", "mpegts"], ["-f", "matroska", "-live", "1"]], ids=str)
def test_a_short_cut_in_a_long_video_is_found_beside_its_poster(demo, long_video, container, tmp_path):
    (folder := tmp_path / "page").mkdir()
    ffmpeg("-i", long_video, "-c", "copy", "-metadata", os.fsdecode(b"title=caf\xe9"), *container, folder / "clip")
    Image.fromarray(other_picture(200, 150, np.random.default_rng(0))).save(folder / "poster.jpg")
    report = iwnerf_ns.extract(folder, demo.key_file)
    assert named(report) == ["Demo"] and all(12.5 < place.seconds < 14.8 for place in report.found)
    assert report.radiance.strength > 0.5
    assert not iwnerf_ns.extract(folder, demo.wrong_key(tmp_path)).proven


HDR = "zscale=tin=bt709:pin=bt709:min=bt470bg:t={}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le"


@pytest.mark.parametrize("filters", ["scale=240:320,setsar=4/3", HDR.format("smpte2084"), HDR.format("arib-std-b67")])
def test_a_video_is_read_as_it_is_played(render, filters, tmp_path):
    write_video(tmp_path / "plain.mp4", [render] * 3, 3, qp=5)
    ffmpeg("-i", tmp_path / "plain.mp4", "-vf", filters, "-c:v", "libx264", "-qp", 5, tmp_path / "odd.mp4")
    _, frame = next(spaced_frames(tmp_path / "odd.mp4"))
    assert frame.shape == render.shape and np.abs(frame.astype(int) - render).mean() < 3


def test_every_page_and_every_tile_of_a_picture_is_read(demo, render, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    other, leak = Image.fromarray(other_picture(320, 320, np.random.default_rng(0))), Image.fromarray(render)
    for name, options in {"pages.tiff": {}, "animation.png": {"duration": 500}}.items():
        other.save(folder / name, save_all=True, append_images=[leak], **options)
    leak.save(folder / "tiled", "HEIF", quality=95, tile_size=128)
    assert b"grid" in (folder / "tiled").read_bytes()
    assert {place.path for place in iwnerf_ns.extract(folder, demo.key_file).found} == set(os.listdir(folder))


def test_the_report_fits_a_phone_and_its_summary_fits_one_printed_page(demo, render, tmp_path):
    name = "a very long name without any spaces " + "x" * 120 + ".png"
    Image.fromarray(render).save(buffer := io.BytesIO(), "PNG")
    download = pack("zip", tmp_path / "<b>download.zip", {name: buffer.getvalue(), "notes.txt": b"hello"})
    iwnerf_ns.extract(download, demo.key_file, tmp_path / "out")
    assert json.loads((tmp_path / "out/report.json").read_text())["outcome"] == "proven"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.set_content((tmp_path / "out/report.html").read_text())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 50)")
        assert max(cell.bounding_box()["height"] for cell in page.locator("td, th").all()) < 40
        assert sha256_of(download) in page.inner_text("body") and "<b>download.zip" in page.inner_text("body")
        # A4 less its margins, at 96 pixels an inch.
        page.set_viewport_size({"width": 688, "height": 1017})
        page.emulate_media(media="print")
        assert page.locator(".method").bounding_box()["y"] < 1017
