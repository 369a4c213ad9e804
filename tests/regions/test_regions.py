import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage

from segprob.core.reading import read_picture
from segprob.features.color import Lab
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
