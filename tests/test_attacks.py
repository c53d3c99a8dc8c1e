import json

import numpy as np
import pytest
from nerfstudio.utils.eval_utils import eval_setup

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS, retrain, suite
from iwnerf_ns.attacks.plan import QUICK, QUICK_3D, Plan
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.cli.attack import main
from iwnerf_ns.evidence.watermark import psnr

from support import refusal

FREE_EDITS = [
    "permute",
    {"rescale": {"factor": 100}},
    "mix",
    "rename",
    *({"pad": {"kind": kind}} for kind in ("dead", "duplicate", "split")),
    ["rescale", "mix", {"pad": {"kind": "split"}}, {"pad": {"kind": "dead"}}, "permute", "rename"],
]


@pytest.fixture(scope="module")
def model(demo):
    return Model.open(demo.run)


def attacked(model, entry, folder):
    (chain,) = Plan.parse({"attacks": [entry]}).chains
    folder.mkdir(exist_ok=True)
    return chain.run(model, folder).write(folder)


@pytest.mark.parametrize("edit", FREE_EDITS, ids=str)
def test_free_edits_change_no_render_and_hide_nothing(demo, model, edit, tmp_path):
    copy = attacked(model, edit, tmp_path / "copy")
    _, pipeline, _, _ = eval_setup(copy / "config.yml")
    render = pipeline.model.get_outputs_for_camera(pipeline.datamanager.eval_dataset.cameras[:1])["rgb"]
    assert psnr((render * 255).round().byte().cpu().numpy(), model.test_render(0)) > 45
    report = iwnerf_ns.extract(copy, demo.key_file, radiance=False)
    assert report.proven
    assert report.watermark.ssim >= 0.95
    assert not iwnerf_ns.extract(copy, demo.wrong_key(tmp_path), radiance=False).proven


@pytest.mark.parametrize(
    ("entry", "ssim"),
    [
        ({"prune": {"rate": 0.9}}, 0.7),
        (["permute", {"prune": {"rate": 0.9}}], 0.7),
        ({"refill": {"rate": 0.7}}, 0.85),
        ({"quantize": {"to": "int4", "target": "all"}}, 0.85),
        ({"noise": {"level": 0.1}}, 0.85),
        ({"prune": {"method": "random-structured", "rate": 0.3}}, 0),
        ({"prune": {"method": "ln-structured", "rate": 0.3}}, 0),
        (["mix", "permute", {"prune": {"rate": 0.5}}, {"finetune": {"steps": 40}}], 0.85),
    ],
    ids=str,
)
def test_the_weights_prove_a_damaged_copy(demo, model, entry, ssim, tmp_path):
    copy = attacked(model, entry, tmp_path / "copy")
    report = iwnerf_ns.extract(copy, demo.key_file, radiance=False)
    assert report.proven
    assert not report.weights.lossless
    assert report.watermark.ssim > ssim
    assert not iwnerf_ns.extract(copy, demo.wrong_key(tmp_path), radiance=False).proven


@pytest.mark.parametrize("method", ["l1-unstructured", "ln-structured", "random-unstructured", "random-structured"])
def test_the_command_prunes_the_share_asked_for(demo, method, tmp_path):
    main(["prune", str(demo.release), "--output-dir", str(tmp_path), "--method", method, "--rate", "0.3"])
    zeros = Model.open(tmp_path).saved.mlp["layer2"] == 0
    assert zeros.mean() == pytest.approx(0.3, abs=0.01)
    assert zeros.all(1).any() == (method.split("-")[1] == "structured")


@pytest.mark.usefixtures("few_landmarks")
def test_after_an_overwrite_each_key_fits_the_copy_but_only_the_owners_fits_the_original(demo, model, tmp_path):
    copy = attacked(model, {"overwrite": {"steps": 20, "views": 4}}, tmp_path / "copy")
    assert iwnerf_ns.extract(copy, demo.key_file).proven
    assert iwnerf_ns.extract(copy, copy / "second.iwkey").weights.lossless
    assert not iwnerf_ns.extract(demo.release, copy / "second.iwkey", radiance=False).proven


def test_distilling_into_nerfacto_gives_posed_images(model, tmp_path):
    leak = ATTACKS["distill"](into="nerfacto", steps=2, views=1).run(model, tmp_path)
    assert json.loads((leak.path / "transforms.json").read_text())["frames"][0]["w"] == 160
    assert len(list(tmp_path.glob("runs/*/nerfacto/*/nerfstudio_models/*.ckpt"))) == 1


def test_bad_options_get_one_line_and_write_nothing(demo, tmp_path, capsys):
    out, plan = ["--output-dir", str(tmp_path / "out")], tmp_path / "plan.yml"
    with refusal(capsys, "rate"):
        main(["prune", str(demo.run), *out, "--rate", "50"])
    with refusal(capsys, "test photos"):
        main(["finetune", str(demo.release), *out])
    with refusal(capsys, "already exists"):
        main(["permute", str(demo.run), "--output-dir", str(demo.run)])
    for text, cause in [
        ("[melt]", "melt"),
        ("[{prune: {rat: 1}}]", "rat"),
        ("!!python/object/apply:os.getcwd []", "python"),
    ]:
        plan.write_text(f"attacks: {text}")
        with refusal(capsys, "plan.yml", cause):
            main(["suite", str(demo.run), *out, "--key", str(demo.key_file), "--config", str(plan)])
    assert list(tmp_path.iterdir()) == [plan]


def test_a_render_and_its_photo_are_scored_on_the_same_middle(model):
    for picture in (model.test_render, model.test_photo):
        assert psnr(picture(1, 51), picture(1)[54:105, 54:105]) > 50


def test_a_short_refit_does_not_render_large_views_whole(model, tmp_path, monkeypatch):
    monkeypatch.setattr(retrain, "MIN_RENDER_AREA", 40 * 40)
    for steps, width in ((1, 40), (1000, 160)):
        cameras, _ = ATTACKS["refit-mlp"](steps=steps, views=3).own_renders(model, tmp_path)
        assert [camera.view.width for camera in cameras] == [width] * 3


def test_the_shipped_suites_parse_and_cover_every_attack(request):
    suites = request.config.rootpath / "configs" / "suite-full.yml", QUICK, QUICK_3D
    chains = [chain for path in suites for chain in Plan.read(path).chains]
    assert {type(attack) for chain in chains for _, attack in chain.steps} == set(ATTACKS.values()) - {
        ATTACKS[name] for name in ("average", "collude-grids", "collude-renders", "collude-splats", "frame", "merge")
    }


def test_the_suite_reports_and_carries_on_after_an_interruption(demo, tmp_path, monkeypatch):
    (tmp_path / "plan.yml").write_text("views: 1\nattacks: [{prune: {rate: [0.1, 0.9]}}, permute]")
    command = ["suite", str(demo.run), "--key", str(demo.key_file), "--output-dir", str(tmp_path / "out")]
    judge, judged = suite._judge, []

    def interrupted_once(chain, *rest):
        judged.append(chain.name)
        if len(judged) == 2:
            raise KeyboardInterrupt
        return judge(chain, *rest)

    monkeypatch.setattr(suite, "_judge", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        main([*command, "--config", str(tmp_path / "plan.yml")])
    main([*command, "--config", str(tmp_path / "plan.yml")])
    assert judged == ["prune rate=0.1", "prune rate=0.9", "prune rate=0.9", "permute"]
    light, heavy, shuffled = json.loads((tmp_path / "out" / "report.json").read_text())["results"]
    assert all(row["proven"] for row in (light, heavy, shuffled))
    assert heavy["psnr_drop"] > 5 > light["psnr_drop"]
    assert np.isclose(shuffled["psnr_drop"], 0, atol=0.05)
    assert heavy["watermark_ssim"] < light["watermark_ssim"]
    assert {"damage.png", "pruning.png", "watermarks.png", "report.md"} < {
        path.name for path in (tmp_path / "out").iterdir()
    }
