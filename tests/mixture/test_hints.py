import numpy as np
import pytest

import segprob

SIZE = 96, 128


def strokes(labels, values):
    """A short stroke at the heart of each segment."""
    from scipy.ndimage import distance_transform_edt

    marks = np.zeros(labels.shape, int)
    for label, value in enumerate(values):
        depth = distance_transform_edt(np.pad(labels == label, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        marks[row, column - 6 : column + 6] = value
    return marks


@pytest.mark.parametrize("model", ["student", "gaussian_noprior", "guided"])
@pytest.mark.parametrize("max_pixels", [400_000, 3000])
def test_scribbles_name_the_segments(cells, model, max_pixels):
    image, labels = cells(SIZE, 3, 1)
    marks = strokes(labels, [30, 10, 20])
    result = segprob.segment(image, model, scribbles=marks, max_pixels=max_pixels)
    expected = np.array([2, 0, 1])[labels]
    assert np.mean(result.labels == expected) > 0.95
    assert (result.labels == expected)[marks > 0].all()


def test_segments_without_scribbles_are_found_too(cells):
    image, labels = cells(SIZE, 3, 1)
    result = segprob.segment(image, "student", scribbles=strokes(labels, [1, 2]), n_segments=3)
    assert np.mean(result.labels == labels) > 0.95


@pytest.mark.parametrize("model", ["student", "guided"])
def test_a_rough_starting_map_is_sharpened(cells, model):
    image, labels = cells(SIZE, 3, 1)
    rough = np.roll(labels, 9, axis=1)
    result = segprob.segment(image, model, prior=0.1 + (rough == np.arange(3)[:, None, None]))
    assert np.mean(result.labels == labels) > 0.95 > np.mean(rough == labels)


def test_an_elongated_kernel_keeps_thin_stripes():
    labels = np.indices(SIZE)[0] // 2 % 2
    image = labels + np.random.default_rng(0).normal(0, 0.4, SIZE)
    along, round_ = (
        segprob.segment(image, "student", n_segments=2, features="raw", kernel=kernel)
        for kernel in (np.ones((1, 31)), None)
    )
    assert segprob.evaluate(along, labels).ari > 0.95 > 0.7 > segprob.evaluate(round_, labels).ari


def test_components_apply_to_another_image_through_a_file(cells, tmp_path):
    image, labels = cells(SIZE, 3, 1)
    first = segprob.segment(image, "student", n_segments=3)
    names = np.array([np.bincount(first.labels[labels == k]).argmax() for k in range(3)])
    other, truth = cells((70, 90), 2, 5)
    start = first.save(tmp_path / "first.npz")
    applied = segprob.segment(other.astype(np.uint16) * 257, "student", start=start, refit=False)
    assert np.mean(applied.labels == names[truth]) > 0.95
    np.testing.assert_allclose(applied.parameters["mean"], first.parameters["mean"], atol=1e-9)


def test_a_warm_start_keeps_the_numbering_across_frames(photo):
    frames = [np.roll(photo, shift, axis=1) for shift in (0, 2, 4)]
    results = segprob.segment_many(frames, "student", n_segments=4, warm_start=True)
    assert np.mean(np.roll(results[0].labels, 4, axis=1) == results[2].labels) > 0.85
    assert results[2].report["iterations"] < results[0].report["iterations"]


@pytest.mark.parametrize(
    ("model", "hint", "message"),
    [
        ("student", {"scribbles": np.zeros((80, 120), int)}, "mark 0 segments"),
        ("student", {"scribbles": np.ones((8, 12), int)}, "same size"),
        ("student", {"prior": np.ones((3, 80, 120)), "n_segments": 2}, "disagree"),
        ("student", {"kernel": np.ones((2, 3))}, "odd sides"),
        ("student", {"refit": False}, "start="),
        ("layered", {"scribbles": np.ones((80, 120), int)}, "cannot use scribbles"),
    ],
)
def test_unusable_hints_are_refused(photo, model, hint, message):
    with pytest.raises(segprob.InputError, match=message):
        segprob.segment(photo, model, **hint)


@pytest.mark.parametrize("model", ["student", "guided"])
def test_scribbles_on_two_cells_find_the_others(model):
    rows, columns = np.indices((240, 300))
    cells = np.hypot(rows % 60 - 30, columns % 60 - 30) < 10
    image = np.random.default_rng(0).poisson(300 + 500 * cells).astype(np.uint16)
    marks = np.zeros(cells.shape, int)
    marks[60, 20:280], marks[30, 26:34], marks[150, 206:214] = 1, 2, 2
    found = segprob.segment(image, model, scribbles=marks).labels == 1
    assert (found & cells).sum() / (found | cells).sum() > 0.8
