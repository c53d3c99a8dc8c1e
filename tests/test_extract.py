import base64
import json
import os
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import iwnerf_ns
from iwnerf_ns.cli import keys
from iwnerf_ns.cli.extract import main
from iwnerf_ns.field import archive
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.marks.key import Key

from support import copy_keys, named, python, refusal, stranger


def extract(suspect, key, out, *flags):
    return main([str(suspect), "--output-dir", str(out), *(["--key", str(key)] if key else []), *flags])


def resaved(demo, path, change):
    content = torch.load(require_checkpoint(demo.release))
    change(content)
    torch.save(content, path)
    return path


def test_every_way_to_name_a_model(demo, tmp_path, capsys):
    for suspect in (demo.run, demo.release, demo.run / "config.yml", require_checkpoint(demo.run), demo.run.parent):
        assert extract(suspect, demo.key_file, tmp_path) == 0
        assert 'the copy made for "Demo"' in capsys.readouterr().out
    assert extract(demo.release, demo.key_file, tmp_path) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["proven"], report["weights"]["lossless"], report["radiance"]) == (True, True, None)
    assert report["weights"]["log10_p"] < report["log10_p"] < -1000
    assert (
        np.abs(
            np.asarray(Image.open(tmp_path / "watermark.png"), float) - demo.key.weight_mark.watermark.pixels[0]
        ).mean()
        < 4
    )


def test_a_wrong_key_and_an_unmarked_model_exit_3(demo, twin, tmp_path, capsys):
    assert extract(demo.release, demo.wrong_key(tmp_path), tmp_path / "a", "--weights-only") == 3
    assert extract(twin, demo.key_file, tmp_path / "b") == 3
    assert re.findall(r"^NOT \w+", capsys.readouterr().out, re.MULTILINE) == ["NOT TESTED", "NOT FOUND"]
    assert json.loads((tmp_path / "b" / "report.json").read_text())["radiance"]["log10_p"] > -6


def test_the_weight_check_loads_neither_torch_nor_nerfstudio(demo, tmp_path):
    code = (
        "import sys, iwnerf_ns as iw; print(iw.extract(*sys.argv[1:]).proven, {'torch', 'nerfstudio'} & {*sys.modules})"
    )
    assert python(code, require_checkpoint(demo.release), demo.key_file, tmp_path).stdout == "True set()\n"


def test_reports_hold_nothing_secret_and_keep_text_as_text(demo, tmp_path):
    Key(replace(demo.key.data, scene="<script>alert(1)</script>{{7*7}}")).save(tmp_path / "k.iwkey")
    suspect = shutil.copy(require_checkpoint(demo.release), tmp_path / "<img src=x> $(id).ckpt")
    assert extract(suspect, tmp_path / "k.iwkey", tmp_path / "out", "--weights-only") == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{7*7}}" in page
    assert "&#39;./&lt;img src=x&gt; $(id).ckpt&#39;" in page
    assert "<script" not in page
    written = page + (tmp_path / "out" / "report.json").read_text()
    for text in (demo.key.data.secret.hex(), base64.b64encode(demo.key.data.secret).decode(), str(tmp_path)):
        assert text not in written


def test_a_users_own_watermark_file_is_not_overwritten(demo, tmp_path, capsys):
    (tmp_path / "watermark.png").write_bytes(b"the only copy")
    with refusal(capsys, "watermark.png"):
        extract(demo.release, demo.key_file, tmp_path)
    assert (tmp_path / "watermark.png").read_bytes() == b"the only copy"


@pytest.mark.parametrize("prefix", ["module._model.", "_model.module."])
def test_ddp_prefixes_verify(demo, tmp_path, prefix):
    def rename(content):
        content["pipeline"] = {name.replace("_model.", prefix): value for name, value in content["pipeline"].items()}

    assert iwnerf_ns.extract(resaved(demo, tmp_path / "a.ckpt", rename), demo.key_file).weights.lossless


def with_header(content, **changes):
    content["iwnerf"] = json.dumps(json.loads(content["iwnerf"]) | changes)


def as_float8(content):
    content["pipeline"] = {name: values.to(torch.float8_e4m3fn) for name, values in content["pipeline"].items()}


SPOILED = {
    "an infinite tensor": lambda content: content["pipeline"].update(extra=torch.full((3,), torch.inf)),
    "another format": lambda content: with_header(content, format=99),
    "no test cameras": lambda content: with_header(content, test=[]),
    "no header": lambda content: content.update(iwnerf="{"),
    "under state_dict": lambda content: content.update(model={"state_dict": content.pop("pipeline")}),
    "float8": as_float8,
}


@pytest.mark.parametrize("spoil", SPOILED)
def test_whatever_can_be_read_of_a_suspect_is_tested(demo, spoil, tmp_path):
    suspect = resaved(demo, tmp_path / "a.bin", SPOILED[spoil])
    report = iwnerf_ns.extract(suspect, demo.key_file)
    assert (report.proven, named(report)) == (True, ["Demo"])
    assert not iwnerf_ns.extract(suspect, demo.wrong_key(tmp_path), radiance=False).proven


def test_torchs_old_format_and_a_zip_without_checksums_prove(demo, tmp_path):
    content = torch.load(require_checkpoint(demo.release))
    torch.save(content, tmp_path / "old", _use_new_zipfile_serialization=False)
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(content, tmp_path / "unsummed")
    for name in ("old", "unsummed"):
        assert iwnerf_ns.extract(tmp_path / name, demo.key_file).weights.lossless


def test_the_owners_own_checkpoint_is_read_strictly(demo, tmp_path):
    for spoil, cause in (("an infinite tensor", "infinite"), ("another format", "upgrade")):
        with pytest.raises(iwnerf_ns.InputError, match=cause):
            Checkpoint.read(resaved(demo, tmp_path / "a.ckpt", SPOILED[spoil]))


def test_a_header_cannot_ask_for_minutes_of_rendering(demo, tmp_path):
    def enlarge(content):
        shape = json.loads(content["iwnerf"])["architecture"] | {"width": 1024, "depth": 6, "ray_depth": 1}
        with_header(content, architecture=shape | {"samples": 1024, "proposal_samples": 10**6})
        for name, size in replace(demo.key.weight_mark.carrier, width=1024, depth=6, density_depth=5).shapes().items():
            content["pipeline"][f"_model.scene.mlp.weights.{name}"] = torch.zeros(1).expand(size)

    report = iwnerf_ns.extract(resaved(demo, tmp_path / "a.ckpt", enlarge), demo.key_file)
    assert report.outcome == "not-tested" and "cannot render" in report.examined[0].note


def test_an_earlier_report_is_neither_replaced_nor_left_in_the_way(demo, tmp_path, capsys):
    out = tmp_path / "out"
    assert extract(demo.release, demo.key_file, out) == 0
    first = {path.name: path.read_bytes() for path in out.iterdir()}
    assert extract(demo.release, demo.wrong_key(tmp_path), out, "--weights-only") == 3
    with refusal(capsys, "does not exist"):
        extract(tmp_path / "absent", demo.key_file, out)
    assert [path.name for path in out.iterdir()] == ["earlier"]
    kept = [{path.name: path.read_bytes() for path in folder.iterdir()} for folder in (out / "earlier").iterdir()]
    assert len(kept) == 2 and first in kept


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float64, *(getattr(torch, name) for name in archive.FLOAT8)]
)
def test_the_reader_agrees_with_torch(tmp_path, dtype):
    base = torch.randn(6, 8).to(dtype)
    tensors = {"whole": base, "view": base.T[1:, ::2], "parameter": torch.nn.Parameter(base), "empty": base[:0]}
    torch.save(tensors, tmp_path / "a.pt")
    for name, values in Checkpoint.read(tmp_path / "a.pt").tensors.items():
        np.testing.assert_array_equal(values, tensors[name].detach().float().numpy())


def test_a_suspects_config_and_pickle_never_run(demo, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    suspect = shutil.copytree(demo.release, tmp_path / "suspect")
    (suspect / "config.yml").write_text(f"!!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']")
    resaved(demo, require_checkpoint(suspect), lambda content: content.update(extra=Payload()))
    assert iwnerf_ns.extract(suspect / "config.yml", demo.key_file).proven
    assert not (tmp_path / "ran").exists()


def test_bad_suspects_get_one_line(demo, tmp_path, capsys, monkeypatch):
    whole = require_checkpoint(demo.release)
    (tmp_path / "cut.ckpt").write_bytes(whole.read_bytes()[:100_000])
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.png").write_bytes((demo.scene / "train" / "0.png").read_bytes()[:500])
    torch.save({"pipeline": torch.nn.Linear(3, 3).state_dict()}, tmp_path / "foreign.ckpt")
    torch.save([1, 2], tmp_path / "list.ckpt")
    with zipfile.ZipFile(tmp_path / "memo.ckpt", "w") as file:
        file.writestr("a/data.pkl", b"\x80\x02}r\xff\xff\xff\x7f.")
    causes = {
        "cut.ckpt": "not a readable",
        "notes.txt": "not a model",
        "empty": "holds no model",
        "cut.png": "truncated",
    }
    causes |= {
        "foreign.ckpt": "not an iw-nerf",
        "list.ckpt": "not a readable",
        "memo.ckpt": "oversized",
    }
    for name, cause in (causes | {"absent": "does not exist"}).items():
        with refusal(capsys, name, cause):
            extract(tmp_path / name, demo.key_file, tmp_path / "out")
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with refusal(capsys, "limit"):
        extract(whole, demo.key_file, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_bad_keys_get_one_line(demo, tmp_path, capsys, keyring):
    (tmp_path / "cut.iwkey").write_bytes(demo.key_file.read_bytes()[:-50])
    for key, cause in ((tmp_path / "cut.iwkey", "cut.iwkey"), (tmp_path / "absent", "absent"), (None, "no key in")):
        with refusal(capsys, cause):
            extract(demo.release, key, tmp_path / "out")


@given(changes=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_corrupt_index_is_refused_or_read(tmp_path_factory, changes):
    folder = tmp_path_factory.mktemp("corrupt")
    torch.save({"step": 1, "pipeline": {"a": torch.ones(4, 4)}}, folder / "a.ckpt")
    with zipfile.ZipFile(folder / "a.ckpt") as source, zipfile.ZipFile(folder / "b.ckpt", "w") as target:
        for name in source.namelist():
            data = bytearray(source.read(name))
            for place, byte in changes if name.endswith("data.pkl") else ():
                data[int(place * len(data))] = byte
            target.writestr(name, data)
    try:
        tensors = Checkpoint.read(folder / "b.ckpt").tensors
    except iwnerf_ns.InputError as error:
        assert "b.ckpt" in str(error)
    else:
        assert all(np.isfinite(values).all() for values in tensors.values())


def test_the_keyring_says_whose_copy_it_is(demo, keyring, tmp_path, capsys):
    from iwnerf_ns.attacks import ATTACKS
    from iwnerf_ns.attacks.stolen import Model

    for number in range(80):
        stranger(demo.key, number).save(keyring / f"{number}.iwkey")
    nobody = iwnerf_ns.extract(demo.release, radiance=False)
    assert (nobody.proven, nobody.key, nobody.keys_tried) == (False, None, 80)

    copy_keys(demo.folder, keyring)
    (keyring / "broken.iwkey").write_text("{")
    report, alone = iwnerf_ns.extract(demo.release), iwnerf_ns.extract(demo.release, demo.key_file)
    assert (report.proven, report.key.label) == (True, "Demo")
    assert report.log10_p == pytest.approx(alone.log10_p + np.log10(81))
    assert "broken.iwkey" in capsys.readouterr().err
    shuffled = ATTACKS["permute"]().run(Model.open(demo.release), tmp_path).write(tmp_path / "shuffled")
    assert iwnerf_ns.extract(shuffled, radiance=False).key.label == "Demo"

    keys.main([])
    listing = capsys.readouterr().out
    assert f"Demo  scene scene  created {demo.key.data.created}" in listing
    assert report.key.fingerprint in listing
    assert "{" not in listing
    keys.main(["--key", str(demo.key_file), "--masks"])
    assert demo.key.weight_mark.masks.notation() in capsys.readouterr().out
