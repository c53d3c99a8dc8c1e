"""Point clouds and meshes from `ns-export`: as written, and then moved, scaled and halved."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pymeshlab
import trimesh

from bench import Bench
from copies import further_copies

KINDS = {"pointcloud": "point_cloud.ply", "tsdf": "mesh.obj", "poisson": "mesh.obj"}
ELSEWHERE = trimesh.transformations.compose_matrix([3.7] * 3, angles=(1.0, 0.5, -0.7), translate=(5, -2, 9))


def export(bench: Bench, scene: str, kind: str, marked: bool = True) -> Path:
    model = further_copies(bench, scene, 1)[0] if marked else bench.train(scene, marked=False)
    folder = bench.work / "exports" / f"{scene}{'' if marked else '-twin'}-{kind}"
    unwrapping = [] if kind == "pointcloud" else ["--unwrap-method", "custom"]
    if not (folder / KINDS[kind]).exists():
        bench.run("ns-export", kind, "--load-config", model / "config.yml", "--output-dir", folder, *unwrapping)
    return folder / KINDS[kind]


def _halved(path: Path, how: str, folder: Path) -> Path:
    """In another frame, by other tools than ours. A mesh is saved as GLB."""
    if how == "decimated":
        meshes = pymeshlab.MeshSet()
        meshes.load_new_mesh(str(path))
        meshes.meshing_decimation_quadric_edge_collapse_with_texture(targetperc=0.5)
        meshes.save_current_mesh(str(path := folder / "half.obj"))
    shape = trimesh.load(path, process=False)
    if how == "thinned":
        shape = trimesh.PointCloud(shape.vertices[::2], shape.colors[::2])
    elif how == "cut":
        along = shape.triangles_center[:, 0]
        shape.update_faces(along > np.median(along))
    leak = folder / ("leak.ply" if how == "thinned" else "leak.glb")
    shape.apply_transform(ELSEWHERE).export(leak)
    return leak


def exports(bench: Bench, names: tuple[str, ...] = ("chair", "fox", "bear")) -> None:
    def measure(scene: str, kind: str) -> dict:
        path = export(bench, scene, kind)
        results = {"as written": bench.check(path, bench.key(scene))}
        for how in ("thinned",) if kind == "pointcloud" else ("cut", "decimated"):
            with tempfile.TemporaryDirectory() as scratch:
                results[how] = bench.check(_halved(path, how, Path(scratch)), bench.key(scene))
        return results

    for scene in names:
        for kind in KINDS:
            bench.once(f"export-{scene}-{kind}", partial(measure, scene, kind))
