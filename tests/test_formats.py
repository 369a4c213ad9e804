"""Results that earlier releases wrote must open whole. Never rewrite the files in ``stored``."""

from pathlib import Path

import numpy as np
import pytest

import segprob

STORED = sorted((Path(__file__).parent / "stored").glob("*.npz"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_result_opens_with_the_maps_that_it_was_saved_with(path):
    result = segprob.load(path)
    with np.load(path) as saved:
        for name in ("labels", "regions", "probs", "entropy"):
            np.testing.assert_allclose(getattr(result, name), saved[name], atol=1e-6)
    assert {part.n_segments for part in (result, *result.alternatives)} == {2, 3}
    assert 0 < result.same_segment([[5, 5]], [[6, 6]])[0] <= 1
    assert result.parameters["mean"].shape[0] == result.n_segments
