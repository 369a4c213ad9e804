import io
import tarfile
import threading
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import segprob
from segprob.io.datasets import list_samples
from segprob.io.download import download_bsds500
from segprob.io.labels import read_annotations
from segprob.numerics.thinning import label_boundaries
from segprob.plotting.pictures import paint


def polygon(corners, deleted=0):
    points = "".join(f"<pt><x>\n{x}\n</x><y>{y}</y></pt>" for x, y in corners)
    return f"<object><deleted>{deleted}</deleted><polygon>{points}</polygon></object>"


def test_every_form_of_label_map_is_the_same_partition(cells, tmp_path):
    labels = cells((40, 50), 4, 0)[1]
    indexed = Image.fromarray(labels.astype(np.uint8))
    indexed.putpalette([9, 9, 9] * 4)
    indexed.save(tmp_path / "palette.png")
    Image.fromarray(paint(labels)).save(tmp_path / "colours.png")
    Image.fromarray(np.uint16(labels * 21_845)).save(tmp_path / "deep.png")
    Image.fromarray(np.uint8(labels * 85)).save(tmp_path / "greys.png")
    np.save(tmp_path / "float.npy", labels * 1.0)
    np.savez(tmp_path / "unnamed.npz", labels)
    savemat(tmp_path / "plain.mat", {"segmentation": labels + 1})
    for path in tmp_path.iterdir():
        assert segprob.evaluate(path, labels).ari == 1, path.name
        assert segprob.evaluate(labels, path).fb == 1, path.name


@pytest.mark.parametrize("soft", [False, True])
def test_a_boundary_image_is_not_taken_for_labels(cells, tmp_path, soft):
    labels = cells((80, 100), 4, 0)[1]
    strength = np.random.default_rng(0).integers(130 if soft else 255, 256, labels.shape)
    Image.fromarray(np.uint8(strength * label_boundaries(labels))).save(tmp_path / "a.png")
    assert segprob.evaluate(tmp_path / "a.png", labels).fb[:40].tolist() == [1] * 40


def test_labelme_polygons_paint_small_over_large(tmp_path):
    small, large = [(4, 4), (8, 4), (8, 8), (4, 8)], [(0, 0), (14, 0), (14, 19), (0, 19)]
    objects = polygon(small) + polygon(large) + polygon([(20, 0), (29, 0), (29, 9)], deleted=1)
    (tmp_path / "a.xml").write_text(f"<annotation>{objects}</annotation>")
    Image.new("RGB", (30, 20)).save(tmp_path / "a.jpg")
    (sample,) = list_samples(tmp_path, "val")
    (labels,) = sample.annotations((20, 30)).maps
    assert np.bincount(labels.ravel()).tolist() == [300, 275, 25]


def test_a_real_labelme_file_is_read(shared):
    if not (path := shared / "labelme-sample/img1.xml").exists():
        pytest.skip("SEGPROB_DATA has no LabelMe sample")
    with pytest.warns(UserWarning, match="img1_mask_1.png"):
        (labels,) = read_annotations(path).maps
    assert labels.shape == (1920, 2560)
    assert labels.sum() == pytest.approx(46.5 * 82.5, rel=0.03)


def test_bsds300_run_files_and_several_annotators(tmp_path):
    for folder in ("images", "groundTruth/cat", "groundTruth/second"):
        (tmp_path / folder).mkdir(parents=True)
    Image.new("L", (3, 2)).save(tmp_path / "images/cat.png")
    for name in ("cat/anyone.png", "cat_2.png"):
        Image.new("L", (3, 2)).save(tmp_path / "groundTruth" / name)
    runs = "format ascii cr\nwidth 3\nheight 2\ndata\n0 0 0 2\n0 1 0 0\n1 1 1 2\n"
    (tmp_path / "groundTruth/second/cat.seg").write_text(runs)
    maps = list_samples(tmp_path, None)[0].annotations().maps
    assert sorted(labels.tolist() for labels in maps) == [[[0] * 3] * 2] * 2 + [
        [[0, 0, 0], [0, 1, 1]]
    ]


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/bsr.tgz"
        server.shutdown()


def test_an_archive_with_the_recorded_checksum_says_so(dataset, tmp_path, served, monkeypatch):
    with tarfile.open(archive := tmp_path / "bsr.tgz", "w:gz") as tar:
        tar.add(dataset, "BSR/BSDS500/data")
    monkeypatch.setattr("segprob.io.download.RECORDED_BYTES", archive.stat().st_size)
    monkeypatch.setattr(
        "segprob.io.download.RECORDED_SHA256", sha256(archive.read_bytes()).hexdigest()
    )
    assert "has the recorded SHA-256" in download_bsds500(served, tmp_path / "bsds", {"val": 4})


@pytest.mark.parametrize("fault", [None, "escape", "cut short", "incomplete", "absent"])
def test_a_download_appears_only_when_whole(dataset, tmp_path, served, fault):
    archive, root = tmp_path / "bsr.tgz", tmp_path / "fetched" / "bsds"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(dataset, "BSR/BSDS500/data")
        if fault == "escape":
            tar.addfile(tarfile.TarInfo("../escaped"), io.BytesIO())
    if fault == "cut short":
        archive.write_bytes(archive.read_bytes()[:9000])
    if fault is None:
        assert "differs from the recorded" in download_bsds500(served, root, {"val": 4})
        assert len(list_samples(root, "val")) == 4
        return
    with pytest.raises(segprob.InputError, match="bsr"):
        download_bsds500(
            served + "x" * (fault == "absent"), root, {"val": 4 + (fault == "incomplete")}
        )
    assert not list(root.parent.iterdir())
