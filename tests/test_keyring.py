"""Keys and records on real disks: reformatted, damaged, lost, and written twice at once."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import iwnerf_ns
from iwnerf_ns.cli import extract, keys
from iwnerf_ns.files import atomic_write, claim, new_folder
from iwnerf_ns.marks.key import Key

from support import ns_train, refusal

FIXTURES = Path(__file__).parent / "data" / "format1"


@pytest.fixture
def ring(keyring):
    """Two released keys."""
    keyring.mkdir()
    for kind in ("object", "forward"):
        for path in (FIXTURES / kind).glob("owner.*"):
            shutil.copy(path, keyring / path.name.replace("owner", kind))
    return keyring


def test_a_key_survives_tools_that_rewrite_its_numbers(small_scene, tmp_path):
    ns_train(data=small_scene, output_dir=tmp_path, watermark=small_scene, key=(path := tmp_path / "k.iwkey"))
    key = Key.load(path)
    as_javascript = json.loads(path.read_text(), parse_float=lambda text: int(v) if (v := float(text)) % 1 == 0 else v)
    text = json.dumps(as_javascript)
    assert '"size": 3,' in text
    path.write_text(text)
    assert (Key.load(path).data, Key.load(path).digest) == (key.data, key.digest)
    path.write_text(text.replace('"size": 3,', '"size": 4,'))
    with pytest.raises(iwnerf_ns.InputError, match="damaged"):
        Key.load(path)


def flipped(data):
    return data[:100_000] + bytes([data[100_000] ^ 1]) + data[100_001:]


@pytest.mark.parametrize("spoil", [flipped, lambda data: data[:5000]])
def test_one_damaged_record_is_named_and_stops_no_other_key(spoil, ring, tmp_path, capsys):
    record = next(ring.glob("object.*.iwrecord"))
    record.write_bytes(spoil(record.read_bytes()))
    keys.main([])
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "PROBLEM" in line]
    assert record.name in line
    assert iwnerf_ns.extract(FIXTURES / "forward/render.png").proven
    assert iwnerf_ns.extract(FIXTURES / "object/release").proven
    untested = iwnerf_ns.extract(FIXTURES / "object/render.png")
    assert untested.outcome == "not-tested" and "could not be read" in untested.notes[0]
    capsys.readouterr()
    with refusal(capsys, record.name):
        keys.main(["--verify"])
    with pytest.raises(iwnerf_ns.InputError, match="restore it"):
        iwnerf_ns.release(FIXTURES / "object/release", tmp_path / "out")


def test_a_lost_record_never_gives_a_new_fingerprint_in_silence(small_scene, tmp_path):
    run = ns_train(
        data=small_scene, output_dir=tmp_path, watermark_text="A", key=tmp_path / "k.iwkey", radiance_strength=0
    )
    record = iwnerf_ns.release(run, tmp_path / "first", tmp_path / "k.iwkey").record
    record.unlink()
    with pytest.raises(iwnerf_ns.InputError, match="is missing; restore it"):
        iwnerf_ns.release(run, tmp_path / "again", tmp_path / "k.iwkey")
    shutil.rmtree(record.with_suffix(".iwcopies"))
    with pytest.raises(iwnerf_ns.InputError, match=r"was released before.* restore it"):
        iwnerf_ns.release(run, tmp_path / "again", tmp_path / "k.iwkey")


def test_a_format_1_run_without_its_record_warns_that_the_fingerprint_is_new(tmp_path):
    old = shutil.copytree(FIXTURES / "object", tmp_path / "old", ignore=shutil.ignore_patterns("*.iwrecord"))
    assert "fingerprint is new" in iwnerf_ns.release(old / "run", tmp_path / "out", old / "owner.iwkey").warnings[0]


def test_a_disk_without_links_still_never_loses_a_file(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", unsupported)
    monkeypatch.setattr(os, "chmod", unsupported)
    with atomic_write(tmp_path / "k", replace=False) as file:
        file.write(b"first")
    with pytest.raises(FileExistsError), atomic_write(tmp_path / "k", replace=False) as file:
        file.write(b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_an_existing_folder_is_filled_from_inside_and_never_replaced(tmp_path):
    (mounted := tmp_path / "mounted").mkdir()
    inode = mounted.stat().st_ino
    with new_folder(mounted) as folder:
        assert folder.is_relative_to(mounted)
        (folder / "file").touch()
    assert (mounted.stat().st_ino, os.listdir(mounted)) == (inode, ["file"])


def test_a_second_writer_is_refused_and_a_killed_ones_files_are_cleared(tmp_path):
    (left := tmp_path / ".partial-out" / "content").mkdir(parents=True)
    (left / "old").touch()
    writer = claim(left.parent / "lock", tmp_path / "out")
    with pytest.raises(iwnerf_ns.InputError, match="another process"), new_folder(tmp_path / "out"):
        pass
    assert (left / "old").exists()
    writer.release()
    with new_folder(tmp_path / "out") as folder:
        (folder / "new").touch()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", tmp_path / "out/new"]


def test_flags_that_contradict_each_other_are_refused(capsys):
    with refusal(capsys, "--weights-only"):
        extract.main([str(FIXTURES / "object/release"), "--radiance", "--weights-only"])
