import csv
import json
from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.special import expit, softmax

import segprob
from segprob.core.decision import Course, Timing
from segprob.psychophysics import maps
from segprob.psychophysics.ranking import LOWER_CEILING, OVERALL, UPPER_CEILING
from segprob.psychophysics.times import fit_timing

pytestmark = pytest.mark.usefixtures("scratch")


def answered(result, grid=20, repeats=5, **observers):
    trials = segprob.make_trials(result.size, grid=grid, repeats=repeats)
    return segprob.simulate(result, trials, **observers).save("answers.csv", overwrite=True)


def test_the_likelihoods_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    basis = maps.Cosines.at(random.integers(0, 4, (12, 2)), (4, 6), (4, 6))
    answers = maps.Answers(random.integers(0, 12, (2, 30)), *random.random((2, 30)))

    def part(values, which):
        return np.ravel(maps.cost_and_gradient(values.reshape(3, 4, 4), basis, answers, 0.1)[which])

    assert check_grad(lambda x: part(x, 0)[0], lambda x: part(x, 1), random.normal(size=48)) < 1e-4


def test_a_map_and_its_number_of_segments_are_recovered_from_answers():
    probs = segprob.sample_image((20, 20), certainty=6).probs
    found = segprob.reconstruct(answered(segprob.Segmentation((20, 20), probs)), size=(20, 20))
    assert found.n_segments == 3
    assert min(abs(found.probs[[*order]] - probs).mean() for order in permutations(range(3))) < 0.03
    np.testing.assert_array_equal(segprob.load(found.save("map")).probs, found.probs)


def test_the_weights_of_features_are_recovered():
    features = np.random.default_rng(0).normal(size=(2, 20, 20))
    truth = segprob.Segmentation((20, 20), softmax([0 * features[0], 3 * features[0]], axis=0))
    found = segprob.reconstruct(answered(truth), (20, 20), n_segments=2, features=features)
    assert abs(np.subtract(*found.parameters["weights"])) == pytest.approx([3, 0, 0], abs=0.4)


def test_several_subjects_are_pooled_only_on_request():
    truth = segprob.make_stimulus(size=(12, 12)).truth
    table = answered(truth, grid=6, repeats=1, subjects=2)
    with pytest.raises(segprob.InputError, match="set subject="):
        segprob.reconstruct(table, truth.size)
    one, both = (
        segprob.reconstruct(table, truth.size, subject=name, n_segments=2, smoothness=0.1)
        for name in ("simulated2", "all")
    )
    assert both.report["trials"] == 2 * one.report["trials"]


def test_lapses_and_bias_are_recovered_and_the_ceilings_bracket_the_true_model():
    truth, other = (segprob.make_stimulus(size=(40, 40), softness=s).truth for s in (3, 1))
    table = answered(truth, repeats=3, subjects=3, lapse=0.1, bias=-1)
    rows = segprob.rank_models({"other": other, "truth": truth}, table).rows
    overall = {row.job: row for row in rows if row.subject == OVERALL}
    assert list(overall) == ["truth", "other", LOWER_CEILING, UPPER_CEILING]
    assert overall["other"].behind_low > 0
    lower, own, upper = (overall[n].log_likelihood for n in (LOWER_CEILING, "truth", UPPER_CEILING))
    assert lower < own < upper and overall["truth"].low < own < overall["truth"].high
    habits = np.array([(row.lapse, row.bias) for row in rows if row.job == "truth"][1:])
    assert (abs(habits - [0.1, -1]) < [0.035, 0.25]).all()


@pytest.mark.parametrize(
    ("model", "setting", "values"),
    [
        ({"model": "student", "n_segments": 3}, "sigma", (2, 4, 8)),
        ({"model": "student"}, "n_segments", (2, 3, 4)),
        ({"model": "guided"}, "detail", (0.3, 0.5, 0.7)),
    ],
)
def test_a_setting_is_recovered_from_simulated_observers(photo, model, setting, values):
    results = {str(x): segprob.segment(photo, **model, **{setting: x}) for x in values}
    for value, result in results.items():
        table = answered(result, repeats=1, subjects=2, lapse=0.05, bias=0.3)
        assert segprob.rank_models(results, table).best == value


@pytest.mark.parametrize("drift", [0, 1.5, -3])
def test_the_mean_time_matches_a_simulated_diffusion(drift):
    timing, step = Timing(base=0, pace=0, patience=1, denial=0.5, criterion=0), 1e-3
    random, walks = np.random.default_rng(0), 3000
    position, time = np.zeros(walks), np.zeros(walks)
    # Steps overshoot a bound by 0.583 of their deviation on average.
    while (running := abs(position) < 1 - 0.583 * step**0.5).any():
        position[running] += random.normal(drift / 2 * step, step**0.5, running.sum())
        time += step * running
    assert (position > 0).mean() == pytest.approx(expit(drift), abs=0.025)
    expected = timing.time(Course(*np.array([[0], [drift], [0]])))[0]
    assert (time + 0.5 * (position < 0)).mean() == pytest.approx(expected, rel=0.04)


def test_activity_takes_longer_round_a_bend_and_gives_nothing_where_masked():
    labels = np.zeros((90, 90), int)
    labels[:30, 36:54] = 1
    result = segprob.Segmentation.from_labels(labels)
    near, far, bent = result.decision_time(
        [[80, 25], [80, 25], [15, 25]], [[80, 35], [80, 65], [15, 65]]
    )
    assert near < far < bent - 10
    masked = segprob.Segmentation(labels.shape, np.ones((1, 90, 90)), valid=labels == 0)
    assert np.isnan(masked.decision_time([80, 5], [[10, 40], [80, 9]])).tolist() == [True, False]
    with pytest.raises(segprob.InputError, match="unknown parameter 'speed'"):
        result.decision_time([0, 0], [1, 1], {"speed": 1})


def test_the_processs_parameters_are_recovered_in_any_unit():
    random, true = np.random.default_rng(0), Timing(0.4, 0.3, 0.25, 0.1, 0.6, 0.7)
    course = Course(random.random(4000), random.normal(0, 3, 4000), random.normal(-1, 1, 4000))
    found = fit_timing(course, true.time(course) + random.normal(0, 0.05, 4000))
    assert found == pytest.approx(true, rel=0.1)


def test_the_commands_keep_earlier_files_and_users_text(cli, tmp_path):
    assert cli("stimulus", "size=[40,40]", "softness=3", "out=lab")[0] == 0
    status, _, errors = cli("stimulus", "seed=1", "out=lab")
    assert status == 1 and "overwrite=true" in errors
    assert cli("trials", "lab/stimulus.png", "grid=8", "out=lab")[0] == 0
    assert cli("simulate", "lab/stimulus.npz", "lab/trials.csv", "subjects=2", "out=lab")[0] == 0
    table = tmp_path / "lab/judgements.csv"
    table.write_text(table.read_text().replace("simulated1", "=$\\x$"))
    assert cli("pairs", "lab/stimulus.npz", table, "out=fit")[0] == 0
    with (tmp_path / "fit/ranking.csv").open() as file:
        assert {row["subject"] for row in csv.DictReader(file)} == {
            OVERALL,
            "'=$\\x$",
            "simulated2",
        }
    timing = json.loads((tmp_path / "fit/pairs.json").read_text())["times"]["timing"]
    truth, ends = segprob.load("lab/stimulus.npz"), ([5, 5], [[5, 9], [35, 35]])
    assert truth.decision_time(*ends, timing) == pytest.approx(truth.decision_time(*ends), rel=0.05)
    assert (tmp_path / "fit/psychometric.png").exists()
