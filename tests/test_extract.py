import base64
import json
import os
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

from support import python, refusal, stranger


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
    assert 'PROVEN: these files contain material derived from the key "Demo"' in capsys.readouterr().out
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["proven"], report["weights"]["lossless"], report["radiance"]) == (True, True, None)
    assert report["weights"]["log10_p"] < report["log10_p"] < -1000
    assert (
        np.abs(np.asarray(Image.open(tmp_path / "watermark.png"), float) - demo.key.data.watermark.pixels[0]).mean() < 4
    )


def test_a_wrong_key_and_an_unmarked_model_exit_3(demo, twin, tmp_path, capsys):
    assert extract(demo.release, demo.wrong_key(tmp_path), tmp_path / "a", "--weights-only") == 3
    assert extract(twin, demo.key_file, tmp_path / "b") == 3
    assert capsys.readouterr().out.count("NOT PROVEN") == 2
    assert json.loads((tmp_path / "b" / "report.json").read_text())["radiance"]["log10_p"] > -6


def test_the_weight_check_loads_neither_torch_nor_nerfstudio(demo, tmp_path):
    code = (
        "import sys, iwnerf_ns as iw; print(iw.extract(*sys.argv[1:]).proven, {'torch', 'nerfstudio'} & {*sys.modules})"
    )
    assert python(code, require_checkpoint(demo.release), demo.key_file, tmp_path).stdout == "True set()\n"


def test_reports_hold_nothing_secret_and_keep_text_as_text(demo, tmp_path):
    Key(replace(demo.key.data, label="<script>alert(1)</script>{{7*7}}")).save(tmp_path / "k.iwkey")
    suspect = shutil.copy(require_checkpoint(demo.release), tmp_path / "<img src=x> $(id).ckpt")
    assert extract(suspect, tmp_path / "k.iwkey", tmp_path / "out") == 0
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


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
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
    resaved(
        demo, tmp_path / "nan.ckpt", lambda content: content["pipeline"]["_model.scene.grid.table"][5].fill_(np.nan)
    )
    resaved(demo, tmp_path / "newer.ckpt", lambda content: content.update(iwnerf='{"format": 99}'))
    resaved(
        demo,
        tmp_path / "wide.ckpt",
        lambda c: c.update(iwnerf=c["iwnerf"].replace('"samples":', '"samples":99999')),
    )
    causes = {
        "cut.ckpt": "not a readable",
        "notes.txt": "not a model",
        "empty": "no checkpoint",
        "cut.png": "truncated",
    }
    causes |= {
        "foreign.ckpt": "not an iw-nerf",
        "list.ckpt": "not a readable",
        "memo.ckpt": "oversized",
        "nan.ckpt": "NaN",
    }
    for name, cause in (causes | {"newer.ckpt": "upgrade", "wide.ckpt": "samples", "absent": "does not exist"}).items():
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
    from iwnerf_ns.attacks.base import Model

    for number in range(80):
        stranger(demo.key, number).save(keyring / f"{number}.iwkey")
    nobody = iwnerf_ns.extract(demo.release, radiance=False)
    assert (nobody.proven, nobody.key, nobody.keys_tried) == (False, None, 80)

    for path in [demo.key_file, *demo.folder.glob("*.iwrecord")]:
        shutil.copy(path, keyring)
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
    assert demo.key.masks.notation() in capsys.readouterr().out
