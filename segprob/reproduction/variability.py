"""Figures 3 to 5 of Vacher, Mamassian and Coen-Cagli: entropy and how people vary."""

import numpy as np
from scipy.ndimage import gaussian_filter
from tqdm import tqdm

from segprob.numerics.thinning import label_boundaries
from segprob.plotting.figures import gallery, panels
from segprob.plotting.pictures import paint
from segprob.reproduction.workbench import Workbench, correlation

# The paper does not define its "areas"; ours are square windows.
WINDOW = 40
BINS = 10
EXAMPLES = 3


def window_table(entropy: np.ndarray, humans: np.ndarray) -> np.ndarray:
    """(windows, 3): mean entropy, and the mean and deviation of the annotators' segment counts."""
    rows = []
    for top, left in np.ndindex(*(max(1, side // WINDOW) for side in entropy.shape)):
        window = np.s_[top * WINDOW : (top + 1) * WINDOW, left * WINDOW : (left + 1) * WINDOW]
        counts = [len(np.unique(labels[window])) for labels in humans]
        rows.append([entropy[window].mean(), np.mean(counts), np.std(counts)])
    return np.array(rows)


def figures_3_to_5(bench: Workbench) -> None:
    counts, windows, agreement = [], [], []
    examples: list[tuple] = []
    for sample in tqdm(bench.samples, "entropy", disable=None):
        result, humans = bench.segment(sample.image, "student"), bench.humans(sample)
        segments = [len(np.unique(labels)) for labels in humans]
        counts.append([np.mean(segments), np.std(segments)])
        windows.append(window_table(result.entropy, humans))
        contours = gaussian_filter(np.mean([label_boundaries(h) for h in humans], axis=0), 2)
        agreement.append(correlation(result.entropy.ravel(), contours.ravel()))
        if len(examples) < EXAMPLES:
            examples.append((result, humans, contours))
    _figure_3(bench, np.array(counts), np.concatenate(windows))
    rows = [
        [
            ("image", np.asarray(r.preview)),
            ("entropy", r.entropy_picture()),
            ("human contours", c / max(c.max(), 1e-9)),
        ]
        for r, _, c in examples
    ]
    statistics = {
        "mean_correlation": np.nanmean(agreement),
        "share_positive": np.mean(np.array(agreement) > 0),
    }
    bench.add_figure(
        "figure4", "Figure 4: entropy and human contours", gallery(rows, 3.2), **statistics
    )
    rows = []
    for result, humans, _ in examples[:2]:
        local = gaussian_filter(result.entropy, WINDOW / 4)
        for name, shown in (
            ("high", local > np.quantile(local, 0.7)),
            ("low", local < np.quantile(local, 0.3)),
        ):
            pictures = [np.asarray(result.preview), *map(paint, humans[:5])]
            titles = [f"{name} entropy", *(f"{len(np.unique(h[shown]))} segments" for h in humans)]
            masked = (
                np.where(shown[..., None], picture, np.array([120, 20, 20], np.uint8))
                for picture in pictures
            )
            rows.append(list(zip(titles, masked, strict=False)))
    bench.add_figure(
        "figure5", "Figure 5: annotators in areas of high and low entropy", gallery(rows, 2)
    )


def _figure_3(bench: Workbench, counts: np.ndarray, windows: np.ndarray) -> None:
    figure, (law, spread, relative) = panels(3)
    law.scatter(*counts.T, s=12)
    law.set(xlabel="mean number of segments", ylabel="deviation across annotators")
    entropy, mean, deviation = windows.T
    groups = np.array_split(np.argsort(entropy), min(BINS, len(entropy)))
    binned = np.array(
        [[x[g].mean() for x in (entropy, mean, deviation, deviation / mean)] for g in groups]
    ).T
    spread.plot(binned[0], binned[1], "o-", label="mean")
    spread.plot(binned[0], binned[2], "s-", label="deviation")
    spread.set(
        xlabel="entropy in a window (nats)", ylabel="human segments in the window", ylim=(0, None)
    )
    spread.legend()
    relative.plot(binned[0], binned[3], "o-")
    relative.set(
        xlabel="entropy in a window (nats)", ylabel="coefficient of variation", ylim=(0, None)
    )
    bench.add_figure(
        "figure3",
        "Figure 3: the Weber-Fechner law, and entropy against human variability",
        figure,
        weber_fechner_r=correlation(*counts.T),
        entropy_and_mean_count_r=correlation(entropy, mean),
        entropy_and_deviation_r=correlation(entropy, deviation),
        entropy_and_coefficient_of_variation_r=correlation(entropy, deviation / mean),
    )
