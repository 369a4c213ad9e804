import numpy as np
import pytest
from skimage import data

import segprob
from segprob.contours import backbone
from segprob.stimuli.layouts import texture_mosaic


@pytest.fixture(scope="module")
def coffee():
    return segprob.segment(data.coffee()[::2, ::2])


def test_detail_orders_the_alternatives(coffee):
    scales = sorted((coffee, *coffee.alternatives), key=lambda part: part.report["scale"])
    counts = [part.n_segments for part in scales]
    assert counts == sorted(counts) and counts[0] < coffee.n_segments < counts[-1]
    finer = segprob.segment(data.coffee()[::2, ::2], detail=0.7)
    np.testing.assert_array_equal(
        finer.labels, next(p for p in scales if p.report["scale"] == 0.7).labels
    )


def test_same_segment_is_symmetric_and_follows_the_labels(coffee):
    a, b = np.random.default_rng(0).integers(0, coffee.size, (2, 3000, 2))
    same = coffee.same_segment(a, b)
    np.testing.assert_array_equal(same, coffee.same_segment(b, a))
    joined = coffee.labels[tuple(a.T)] == coffee.labels[tuple(b.T)]
    assert same[joined].mean() > 0.6 > 0.2 > same[~joined].mean()


@pytest.mark.parametrize("count", [1, 3, 40])
def test_n_segments_is_kept(photo, count):
    assert np.unique(segprob.segment(photo, n_segments=count).labels).tolist() == list(range(count))


def test_a_grey_mosaic_of_unseen_textures_is_segmented():
    textures = [
        data.brick(),
        data.grass(),
        data.gravel(),
        data.text(),
        data.immunohistochemistry()[..., 0],
    ]
    image, labels = texture_mosaic(
        [t[..., None] for t in textures], (256, 256), np.random.default_rng(0)
    )
    assert segprob.evaluate(segprob.segment(image, n_segments=5), labels).ari > 0.8


def test_a_missing_backbone_names_the_model_that_needs_none(photo, tmp_path):
    with pytest.raises(segprob.InputError, match="model=student"):
        segprob.segment(photo, backbone=tmp_path)


def test_the_backbone_loads_from_a_folder(photo, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(backbone._download())
    np.testing.assert_array_equal(
        segprob.segment(photo, backbone=tmp_path).labels, segprob.segment(photo).labels
    )


def test_it_beats_gpb_on_bsds_images(bsds):
    for name in ("3096", "101087", "299086"):
        truths = bsds / f"groundTruth/val/{name}.mat"
        ours = segprob.evaluate(segprob.segment(bsds / f"images/val/{name}.jpg"), truths)
        # Position 18 is the threshold 0.19, gPb's best for covering on val.
        assert (
            ours.covering
            > segprob.evaluate(bsds / f"ucm2/val/{name}.mat", truths).covering[18] - 0.01
        )
