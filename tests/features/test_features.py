import numpy as np
import pytest
import torch
from pyrtools.pyramids import SteerablePyramidFreq
from safetensors.torch import load_file
from skimage import color, data
from sklearn.decomposition import PCA

from segprob.contours.backbone import BLOCKS, DINO, download, load_frozen
from segprob.core.reading import read_picture
from segprob.features.color import Lab
from segprob.features.steerable import steerable_bands
from segprob.numerics.pca import principal_components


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


def test_the_backbone_matches_timms():
    import timm

    theirs = timm.create_model("vit_small_patch14_reg4_dinov2", dynamic_img_size=True).eval()
    theirs.load_state_dict(load_file(download(DINO)))
    images = torch.randn(2, 3, 42, 70, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = theirs.forward_intermediates(images, list(BLOCKS), intermediates_only=True)
        found = load_frozen(DINO, None, images.device)(images, BLOCKS)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
