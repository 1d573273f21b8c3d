import numpy as np
import pytest
from sklearn import metrics as sk

from wq_models.history import LEVELS
from wq_models.metrics import classification_scores, forecast_scores, pinball

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def around(median):
    return np.asarray(median, float)[..., None] + 2 * (LEVELS - 0.5)


def undefined(scores):
    return {name for name, value in scores.items() if np.isnan(value).all()}


@pytest.mark.parametrize("level", [3, 1e6])
def test_forecast_scores_agree_with_scikit_learn(level):
    rng = np.random.default_rng(0)
    groups, truth = rng.integers(4, size=400), level + rng.normal(size=400)
    quantiles, naive = around(truth + rng.normal(0.2, 0.5, 400)), truth + rng.normal(size=400)
    scores = forecast_scores(groups, truth, quantiles, naive)
    for group in range(4):
        y, q, p = (values[groups == group] for values in (truth, quantiles, naive))
        median = q[:, 3]
        parts = [np.corrcoef(y, median)[0, 1], median.std() / y.std(), median.mean() / y.mean()]
        assert {name: values[group] for name, values in scores.items()} == pytest.approx(
            {
                "n": len(y),
                "mae": sk.mean_absolute_error(y, median),
                "rmse": sk.root_mean_squared_error(y, median),
                "mape": sk.mean_absolute_percentage_error(y, median),
                "r2": sk.r2_score(y, median),
                "kge": 1 - np.linalg.norm(np.subtract(parts, 1)),
                "pinball": np.mean([sk.mean_pinball_loss(y, q[:, i], alpha=a) for i, a in enumerate(LEVELS)]),
                "coverage": np.mean(np.abs(y - median) <= 0.9),
                "skill": 1 - sk.mean_absolute_error(y, median) / sk.mean_absolute_error(y, p),
            }
        )


def test_pinball_keeps_leading_axes():
    np.testing.assert_allclose(pinball(np.full((2, 3), 4), np.zeros((2, 3, 7))), np.full((2, 3), 2))


@pytest.mark.parametrize(
    ("truth", "median", "expected"),
    [
        ([0.1, 0.1, 0.1], [1, 2, 3], {"r2", "kge", "skill"}),
        ([0, 0, 0], [1, 2, 3], {"mape", "r2", "kge", "skill"}),
        ([1, 2, 3], [0.1, 0.1, 0.1], {"kge", "skill"}),
        ([NAN, 1], [1, NAN], {"mae", "rmse", "mape", "r2", "kge", "pinball", "coverage", "skill"}),
    ],
)
def test_undefined_forecast_scores_are_nan(truth, median, expected):
    assert undefined(forecast_scores([0] * len(truth), truth, around(median), truth)) == expected


def test_each_score_leaves_out_only_the_rows_it_cannot_use():
    scores = forecast_scores([1, 1, 1, 1], [0, 2, 4, NAN], around([1, 3, 9, 1]), [2, 4, NAN, 1])
    assert scores["n"].tolist() == [0, 3]
    assert [scores[name][1] for name in ("mae", "mape", "skill")] == pytest.approx([7 / 3, (1 / 2 + 5 / 4) / 2, 0.5])


def test_no_rows_give_no_groups():
    assert {len(values) for values in forecast_scores([], [], np.empty((0, 7)), []).values()} == {0}


@pytest.mark.parametrize("classes", [2, 5])
def test_classification_scores_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=300)
    votes = rng.integers(1, 5, (300, classes)) + np.eye(classes)[truth]  # few values, so many ties
    chances = votes / votes.sum(axis=1, keepdims=True)
    called, average = chances.argmax(axis=1), "macro"
    if classes == 2:
        chances, called, average = chances[:, 1], chances[:, 1] >= 0.5, "binary"
    assert classification_scores(truth, chances) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, called),
            "precision": sk.precision_score(truth, called, average=average),
            "recall": sk.recall_score(truth, called, average=average),
            "f1": sk.f1_score(truth, called, average=average),
            "auc": sk.roc_auc_score(truth, chances, multi_class="ovr"),
            "brier": sk.brier_score_loss(truth, chances),
        }
    )


def test_macro_averages_skip_classes_where_a_score_is_undefined():
    truth, called = [0, 0, 1, 2], [0, 1, 1, 1]
    scores = classification_scores(truth, np.eye(6)[called])
    expected = sk.precision_recall_fscore_support(truth, called, average="macro", zero_division=NAN)[:3]
    assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("truth", "chances", "expected"),
    [
        ([False, False], [0.1, 0.2], {"precision", "recall", "f1", "auc"}),
        ([True, True], [0.1, 0.2], {"precision", "auc"}),
        ([1, 0, NAN, 1], [0.9, 0.2, 0.5, NAN], set()),
        ([], np.empty((0, 3)), {"accuracy", "precision", "recall", "f1", "auc", "brier"}),
    ],
)
def test_undefined_classification_scores_are_nan(truth, chances, expected):
    assert undefined(classification_scores(truth, chances)) == expected


def test_a_class_without_a_column_is_refused():
    with pytest.raises(ValueError, match="0 to 2, not 3"):
        classification_scores([3], [[0.2, 0.3, 0.5]])
