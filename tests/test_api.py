import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import loadmat
from skimage.measure import label

import segprob

QUICK = {"layered": {"proposals": 10, "superpixels": 200}}
QUICK |= dict.fromkeys(("layered_dist", "layered_heur", "layered_guided"), QUICK["layered"])
FAMILIES = ["student", "gaussian_noprior", "guided", "layered"]
MODELS = [
    *FAMILIES,
    "layered_dist",
    "layered_heur",
    "layered_guided",
    "felzenszwalb",
    "ncut",
    "meanshift",
]
RANDOM = np.random.default_rng(0)
LOGO = np.where((np.hypot(*(np.indices((60, 60)) - 25)) < 5)[..., None], [200, 0, 0], 255).astype(
    np.uint8
)


def segment(image, model, **settings):
    return segprob.segment(image, model, **QUICK.get(model, {}), **settings)


def assert_sound(result, size):
    valid = result.labels >= 0
    assert result.probs.shape[1:] == result.labels.shape == result.entropy.shape == size
    np.testing.assert_allclose(result.probs.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(result.labels[valid], result.probs.argmax(axis=0)[valid])
    assert np.unique(result.labels[valid]).tolist() == list(range(len(result.probs)))
    np.testing.assert_allclose(
        result.entropy, torch.special.entr(torch.tensor(result.probs)).sum(0), atol=1e-5
    )
    assert result.regions.max() + 1 == label(result.labels, -1, connectivity=1).max()
    pixels = np.argwhere(valid)
    same = result.same_segment(pixels, pixels[::-1])
    assert same.shape == (len(pixels),) and 0 <= same.min() <= same.max() <= 1
    assert ((result.sample(2) >= 0) == valid).all() and result.sample(0).shape == (0, *size)
    for values in (result.uncertainty, result.boundaries):
        assert values.shape == size and 0 <= values.min() <= values.max() <= 1
    table = result.measure()
    assert table["area"].tolist() == np.bincount(result.labels[valid]).tolist()
    assert (table["area_low"] <= table["area"]).all() and (
        table["area"] <= table["area_high"]
    ).all()


@pytest.mark.parametrize("model", MODELS)
def test_a_result_keeps_the_contract_and_survives_a_file(photo, tmp_path, model):
    mask = np.indices((80, 120)).sum(axis=0) > 30
    result = segment(photo, model, mask=mask, max_pixels=6000)
    assert_sound(result, (80, 120))
    np.testing.assert_array_equal(result.labels >= 0, mask)
    loaded = segprob.load(result.save(tmp_path / "result.npz"))
    a, b = RANDOM.integers(0, 80, (2, 200, 2))
    for before, after in zip(
        (result, *result.alternatives), (loaded, *loaded.alternatives), strict=True
    ):
        np.testing.assert_array_equal(after.probs, before.probs)
        np.testing.assert_array_equal(after.same_segment(a, b), before.same_segment(a, b))
        np.testing.assert_equal(dict(after.parameters), dict(before.parameters))
        assert after.report == before.report
    with np.load(tmp_path / "result.npz", allow_pickle=False) as archive:
        np.testing.assert_array_equal(archive["labels"], result.labels)


DEGENERATE = {
    "constant": np.full((30, 40, 3), 7, np.uint8),
    "1x1": np.ones((1, 1)),
    "1x64": RANDOM.random((1, 64, 3)),
    "8x8": RANDOM.random((8, 8)),
    "2x2": RANDOM.random((2, 2, 3)),
    "cauchy": RANDOM.standard_cauchy((40, 40, 3)),
}


@pytest.mark.parametrize("model", [*FAMILIES, "layered_dist", "felzenszwalb", "ncut", "meanshift"])
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_images_give_sound_results(model, name):
    result = segment(DEGENERATE[name], model)
    assert_sound(result, DEGENERATE[name].shape[:2])
    assert result.n_segments == 1 or name not in ("constant", "1x1")


@pytest.mark.parametrize("model", FAMILIES)
def test_a_logo_has_as_many_segments_as_colours_and_says_so(model):
    with pytest.warns(UserWarning, match="found 2 of the 5"):
        result = segment(LOGO, model, n_segments=5)
    assert segprob.evaluate(result, LOGO[..., 1]).ari == 1
    assert segment(LOGO, model, n_segments=1).n_segments == 1


@pytest.mark.parametrize("model", FAMILIES)
def test_masked_pixels_influence_nothing(photo, model):
    mask = np.hypot(*(np.indices((80, 120)) - 45)) < 40
    other = np.where(mask[..., None], photo, np.nan)
    other[0, 119] = 1e9
    first, second = (segment(image, model, mask=mask, n_segments=3) for image in (photo, other))
    np.testing.assert_array_equal(first.probs, second.probs)
    assert np.isnan(first.same_segment([[0, 119]], [[45, 45]])).all()


def test_many_channels_need_a_mixture():
    truth = segprob.sample_image((48, 48), channels=20, certainty=50)
    assert segprob.evaluate(segment(truth.image, "student", n_segments=3), truth.labels).ari > 0.8
    with pytest.raises(segprob.InputError, match=r"photograph.*model=student"):
        segment(truth.image, "guided")


def test_a_large_offset_changes_nothing():
    image = segprob.sample_image((48, 48)).image * 20
    centred, offset = (
        segment(image + shift, "student", features="raw", n_segments=3) for shift in (0, 60_000)
    )
    np.testing.assert_allclose(offset.probs, centred.probs, atol=1e-4)
    np.testing.assert_allclose(
        offset.parameters["mean"] - 60_000, centred.parameters["mean"], atol=1e-3
    )


def test_seventeen_megapixels_give_full_size_labels(cells):
    image, labels = cells((260, 260), 2, 0)
    result = segment(
        image[..., 0].repeat(16, axis=0).repeat(16, axis=1),
        "student",
        n_segments=2,
        max_pixels=70_000,
    )
    assert result.labels.shape == (4160, 4160)
    assert segprob.evaluate(result.labels[8::16, 8::16], labels).ari > 0.8


@pytest.mark.parametrize("model", ["guided", "layered"])
def test_a_batch_gives_what_single_images_do(photo, model):
    results = segprob.segment_many([photo[::-1], photo[:40], photo], model, **QUICK.get(model, {}))
    assert segprob.evaluate(results[2], segment(photo, model).labels).ari > 0.99


@pytest.mark.parametrize("model", FAMILIES)
def test_the_callers_torch_settings_are_left_alone(photo, model):
    expected = segment(photo, model, n_segments=3).probs
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    try:
        state, threads = torch.get_rng_state(), torch.get_num_threads()
        with torch.autocast("cpu"):
            np.testing.assert_array_equal(segment(photo, model, n_segments=3).probs, expected)
        assert torch.equal(state, torch.get_rng_state()) and torch.get_num_threads() == threads
        assert torch.get_default_dtype() == torch.float64 and torch.is_grad_enabled()
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "studnet"}, "studnet.*student"),
        ({"n_segmnts": 3}, "n_segmnts.*n_segments"),
        ({"n_segments": 0}, "n_segments=0"),
        ({"n_segments": 2.5}, "n_segments=2.5"),
        ({"n_segments": 1000}, "256"),
        ({"n_segments": 65}, "exceeds the 64 pixels"),
        ({"family": "cauchy"}, "cauchy.*gaussian"),
        ({"features": "hsv"}, "hsv.*lab"),
        ({"sigma": float("nan")}, "sigma"),
        ({"device": "gpu"}, "gpu.*cuda"),
        ({"seed": -1}, "seed"),
        ({"mask": np.zeros((8, 8))}, "every pixel is masked"),
        ({"mask": np.ones((4, 8))}, "same size"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(settings, message):
    with pytest.raises(segprob.InputError, match=message):
        segprob.segment(DEGENERATE["8x8"], **{"model": "student"} | settings)


def test_saving_exporting_and_plotting(photo, tmp_path):
    result = segment(photo, "student", n_segments=[2, 3])
    matlab = loadmat(result.save(tmp_path / "result.mat"))
    np.testing.assert_array_equal(matlab["labels"], result.labels + 1)
    np.testing.assert_array_equal(matlab["probs"][..., 1], result.probs[1])
    np.testing.assert_array_equal(
        Image.open(result.save(tmp_path / "cup") / "labels.png"), result.labels
    )
    with pytest.raises(FileExistsError):
        result.save(tmp_path / "cup")
    assert Image.open(io.BytesIO(result._repr_png_())).width > 500


def test_loading_never_unpickles(tmp_path):
    arrays = {"labels": np.zeros((2, 2)), "report": np.array([{}])}
    np.savez(tmp_path / "a.npz", format_version=1, **arrays)
    np.savez(tmp_path / "b.npz", format_version=99, **arrays)
    for name, message in (("a.npz", "allow_pickle"), ("b.npz", "later release")):
        with pytest.raises(segprob.InputError, match=message):
            segprob.load(tmp_path / name)


@pytest.mark.parametrize("model", FAMILIES)
def test_a_small_masked_area_of_a_large_image_keeps_its_detail(photo, model):
    margins = (700, 200), (50, 900)
    mask = np.pad(np.ones((80, 120), bool), margins)
    within, alone = (
        segment(np.pad(photo, (*margins, (0, 0))), model, mask=mask),
        segment(photo, model),
    )
    np.testing.assert_array_equal(within.labels[700:780, 50:170], alone.labels)
    a, b = RANDOM.integers(0, 80, (2, 100, 2))
    np.testing.assert_allclose(
        within.same_segment(np.add(a, (700, 50)), np.add(b, (700, 50))), alone.same_segment(a, b)
    )


def test_an_unreadable_image_does_not_lose_those_before_it(photo, tmp_path):
    with pytest.raises(segprob.InputError, match="absent") as caught:
        segprob.segment_many([photo, photo[:20], tmp_path / "absent.png"], "student", n_segments=2)
    assert [result.size for result in caught.value.finished] == [(80, 120), (20, 120)]


def test_channels_in_the_wrong_place_are_refused(photo):
    for image in (photo.transpose(2, 0, 1), torch.tensor(photo)):
        with pytest.raises(segprob.InputError, match="channel_axis="):
            segment(image, "student")
