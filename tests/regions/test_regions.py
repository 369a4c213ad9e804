import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from segprob.core.reading import read_picture
from segprob.features.color import Lab
from segprob.numerics.merging import connect, sum_rows
from segprob.regions.graph import build_graph
from segprob.regions.hierarchy import Hierarchy
from segprob.regions.measurements import MEASUREMENTS, measure_borders


def test_merging_a_graph_equals_building_it_from_merged_sites(photo):
    sites = np.arange(24).reshape(4, 6).repeat(20, axis=0).repeat(20, axis=1)
    groups, weight, lab = np.arange(24) // 5, np.ones((80, 120), "f4"), Lab()(read_picture(photo))
    merged = measure_borders(build_graph(sites, weight, lab, None).merged(groups)[0])
    assert merged.shape[1] == MEASUREMENTS
    np.testing.assert_allclose(
        merged, measure_borders(build_graph(groups[sites], weight, lab, None)), atol=5e-3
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


def test_means_between_sides_match_brute_force():
    random = np.random.default_rng(0)
    links, height = np.array([(random.integers(n), n) for n in range(1, 12)]), random.random(11)
    tree, values, area = (
        Hierarchy(links, height, np.ones(11)),
        random.random((12, 12)),
        random.random(12),
    )
    values = values + values.T
    for link, level, mean in zip(links, height, tree.between_sides(values, area), strict=True):
        labels = tree.partition(height >= level)
        first, second = (area * (labels == labels[end]) for end in link)
        assert mean == pytest.approx(first @ values @ second / first.sum() / second.sum())


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30))
def test_groups_and_their_sums_match_scipy(links):
    pairs, values = np.array(links, int).reshape(-1, 2), np.arange(40.0).reshape(20, 2)
    count, groups = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (20, 20)), False)
    np.testing.assert_array_equal(connect(20, pairs), groups)
    np.testing.assert_allclose(sum_rows(values, groups, count), np.eye(count)[groups].T @ values)
