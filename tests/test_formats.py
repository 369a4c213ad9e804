"""Results that earlier releases wrote must open whole. Never rewrite the files in ``stored``."""

from pathlib import Path

import numpy as np
import pytest

import segprob

# What the release that wrote each file gave for these pairs.
PAIRS = [[5, 5], [2, 3], [10, 14]], [[6, 6], [9, 12], [1, 9]]
SAME_SEGMENT = {
    "guided-format-1": [1.0, 0.826172, 0.822266],
    "student-format-1": [0.381956, 0.311365, 0.278619],
    "guided-format-2": [0.975, 0.541406, 0.790234],
}


@pytest.mark.parametrize("name", SAME_SEGMENT)
def test_a_stored_result_opens_with_the_maps_that_it_was_saved_with(name, tmp_path):
    path = Path(__file__).parent / "stored" / f"{name}.npz"
    opened = segprob.load(path)
    for result in (opened, segprob.load(opened.save(tmp_path / "again"))):
        with np.load(path) as saved:
            for member in {"labels", "regions", "probs", "entropy"} & set(saved):
                np.testing.assert_allclose(getattr(result, member), saved[member], atol=1e-6)
            for key in {"mean", "scale", "dof"} & set(saved):
                np.testing.assert_array_equal(result.parameters[key], saved[key])
        assert {part.n_segments for part in (result, *result.alternatives)} == {2, 3}
        np.testing.assert_allclose(result.same_segment(*PAIRS), SAME_SEGMENT[name], atol=1e-6)
        assert result.sample(2).shape == (2, *result.size)
