import numpy as np
import pytest
import torch
from pyrtools.pyramids import SteerablePyramidFreq
from scipy.cluster.hierarchy import cophenet, linkage
from skimage import color, data
from sklearn.decomposition import PCA

from segprob.data.images import read_picture
from segprob.features.color import Lab
from segprob.features.flat import is_flat
from segprob.features.graph import MEASUREMENTS, build_graph
from segprob.features.hierarchy import Hierarchy
from segprob.features.pca import principal_components
from segprob.features.steerable import steerable_bands


@pytest.mark.parametrize("orientations", [1, 3, 4, 6])
def test_steerable_bands_match_pyrtools_away_from_the_borders(orientations):
    image = data.camera()[100:356, 100:356] / 255
    peer = SteerablePyramidFreq(image, height=2, order=orientations - 1).pyr_coeffs
    ours = (
        steerable_bands(torch.tensor(image).float(), orientations, 2).unflatten(0, (2, -1)).numpy()
    )
    for scale, band in np.ndindex(2, orientations):
        # pyrtools halves the grid at each scale, which multiplies its values by four.
        inner = np.s_[48 >> scale : -48 >> scale, 48 >> scale : -48 >> scale]
        expected = peer[scale, band][inner] / 4**scale
        found = ours[scale, band, :: 2**scale, :: 2**scale][inner]
        np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_pca_keeps_the_axes_that_scikit_learn_does():
    random = np.random.default_rng(0)
    points = (
        random.normal(size=(2000, 6))
        * [5, 3, 1, 0.3, 0.05, 0.01]
        @ np.linalg.qr(random.normal(size=(6, 6)))[0]
    )
    ours = principal_components(torch.tensor(points.T), 0.999)(torch.tensor(points.T))
    np.testing.assert_allclose(
        ours.abs().T, np.abs(PCA(0.999, whiten=True).fit_transform(points)), atol=2e-3
    )


def test_lab_matches_scikit_image_and_grey_has_no_chroma(photo):
    picture = read_picture(photo)
    expected = color.rgb2lab(picture.photograph().permute(1, 2, 0).numpy())
    np.testing.assert_allclose(100 * Lab()(picture).permute(1, 2, 0), expected, atol=0.02)
    assert not Lab()(read_picture(photo[..., [0, 0, 0]]))[1:].any()


def test_merging_a_graph_equals_building_it_from_merged_sites(photo):
    sites = np.arange(24).reshape(4, 6).repeat(20, axis=0).repeat(20, axis=1)
    groups, weight, lab = np.arange(24) // 5, np.ones((80, 120), "f4"), Lab()(read_picture(photo))
    merged = build_graph(sites, weight, lab, None).merged(groups)[0].measure()
    assert merged.shape[1] == MEASUREMENTS
    np.testing.assert_allclose(
        merged, build_graph(groups[sites], weight, lab, None).measure(), atol=5e-3
    )


def test_a_hierarchys_ultrametric_is_single_linkage_on_its_tree():
    random = np.random.default_rng(0)
    links, height = np.array([(random.integers(n), n) for n in range(1, 12)]), random.random(11)
    tree = Hierarchy(links, height, np.ones(11))
    first, second = np.triu_indices(12, 1)
    for level in (0.2, 0.5, 0.8):
        labels = tree.partition(height > level)
        np.testing.assert_array_equal(tree.ultrametric() <= level, labels[first] == labels[second])
    np.testing.assert_allclose(cophenet(linkage(tree.ultrametric())), tree.ultrametric())


def test_only_flat_artwork_counts_as_flat(photo):
    from PIL import Image

    rows, columns = np.indices((200, 200))
    disc = np.uint8(255 * (np.hypot(rows - 100, columns - 100) < 60))
    smoothed = np.array(Image.fromarray(disc).resize((100, 100), Image.Resampling.BOX))
    dots = np.random.default_rng(0).random((200, 200)) < 0.5
    images = (
        disc,
        rows // 70 + 3 * (columns // 100),
        smoothed,
        dots,
        np.pad(photo, ((300,), (300,), (0,))),
    )
    assert [is_flat(read_picture(image)) for image in images] == [True, True, False, False, False]
