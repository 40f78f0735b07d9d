import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from wattnap_sdk import BadInputError, KMeans
from wattnap_sdk.reuse.lloyd import Lloyd, to_points
from wattnap_sim.studies.papers.reuse_data import clouds, read_letters

pytestmark = pytest.mark.usefixtures("client")
POINTS = clouds(600, 3, 6, np.random.default_rng(1))
WEIGHTS = np.random.default_rng(2).uniform(0, 3, 600)


def assert_as_scikit_learn(points, weights=None, given=None, close=1e-9, **options):
    theirs = cluster.KMeans(**options).fit(points, sample_weight=weights)
    ours = KMeans(reuse_threshold=0, n_blocks=3, **options)
    ours.fit(points if given is None else given, sample_weight=weights)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.cluster_centers_.dtype == theirs.cluster_centers_.dtype
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=close)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=close)
    assert ours.report_.blocks_skipped == 0
    return ours, theirs


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0},
        {"init": "random", "n_init": 2, "tol": 0.01},
        {"init": POINTS[:5], "max_iter": 2},
        {"init": np.vstack([POINTS[::150], [1000, 0, 0]])},
    ],
    ids=["k-means++", "random", "cut short", "empty cluster"],
)
def test_without_reuse_it_is_scikit_learns(options, weights):
    assert_as_scikit_learn(POINTS, weights, n_clusters=5, random_state=0, **options)


def test_float32_far_from_the_origin_keeps_its_type_and_its_digits():
    points = (POINTS + 10_000).astype(np.float32)
    ours, _ = assert_as_scikit_learn(points, close=2e-3, n_clusters=6, init=points[::100])
    np.testing.assert_array_equal(ours.predict(points), ours.labels_)


def test_without_reuse_it_is_scikit_learns_on_the_letters(public_data):
    letters = read_letters(public_data / "clustering/letter.arff")
    # Jittered, since whole numbers tie, and the processor's rounding then picks the centre.
    init = letters[:26] + np.random.default_rng(0).normal(0, 0.01, (26, 16))
    assert_as_scikit_learn(letters, n_clusters=26, init=init, max_iter=30)


def test_a_dask_array_gives_the_same_and_its_predictions_are_lazy():
    lazy = da.from_array(POINTS, chunks=(250, 2))
    ours, theirs = assert_as_scikit_learn(POINTS, WEIGHTS, lazy, n_clusters=6, random_state=0)
    np.testing.assert_array_equal(ours.predict(lazy).compute(), theirs.labels_)
    np.testing.assert_allclose(ours.transform(lazy).compute(), theirs.transform(POINTS))
    assert ours.score(lazy, sample_weight=WEIGHTS) == pytest.approx(-theirs.inertia_)


def test_a_filtered_dask_array_of_whole_numbers_is_taken():
    whole = POINTS.round().astype(int)
    lazy, kept = da.from_array(whole, chunks=(300, 3)), whole[whole[:, 0] % 2 == 0]
    options = {"n_clusters": 2, "init": "random", "n_init": 1, "random_state": 0}
    assert_as_scikit_learn(kept, given=lazy[lazy[:, 0] % 2 == 0], **options)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_settled_blocks_are_skipped_whatever_the_unit(unit):
    points = clouds(2000, 20, 4, np.random.default_rng(0)) * unit
    init = points[[0, 1, 700, 1200, 1900]]
    exact, reusing = (KMeans(5, init, 30, 1e-6, each, n_blocks=8).fit(points) for each in (0, 0.05))
    assert reusing.report_.blocks_computed < 0.6 * exact.report_.blocks_computed
    np.testing.assert_array_equal(reusing.labels_, exact.labels_)


def test_a_block_is_computed_again_when_a_centre_comes_for_its_points():
    job, centres = Lloyd(limit=1e-4, reusing=True), np.array([[0.0], [100.0]])
    result = job.map(to_points(np.array([[-4.0], [4.0]]), np.ones(2)), centres)
    assert job.mismatch(centres, np.array([[0.0], [20.0]]), result) == 0
    assert job.mismatch(centres, np.array([[0.0], [7.0]]), result) == np.inf


def test_fewer_distinct_points_than_clusters_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="Found 1 distinct"):
        assert KMeans(3).fit([[1, 1]] * 5).inertia_ == 0


def test_it_passes_scikit_learns_checks():
    why = {"check_sample_weight_equivalence_on_dense_data": "scikit-learn's own KMeans fails it"}
    results = check_estimator(KMeans(2, max_iter=2), expected_failed_checks=why, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_clone_shares_the_client_and_a_pickle_drops_it(client):
    pipeline = clone(make_pipeline(StandardScaler(), KMeans(6, client=client))).fit(POINTS)
    restored = pickle.loads(pickle.dumps(pipeline))
    assert (pipeline[-1].client, restored[-1].client) == (client, None)
    np.testing.assert_array_equal(restored.predict(POINTS), pipeline[-1].labels_)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0], [np.nan], [2]], {}, "NaN or infinity in 1 of its rows, first in row 1"),
        (da.from_array(np.array([[0], [1], [np.inf]]), chunks=2), {}, "first in row 2"),
        ([[0], [1e200]], {}, "too large for float64"),
        ([[0]], {}, "more clusters than points"),
        (da.ones((4, 2), chunks=((2, 0, 2), 2)), {}, "block 1 of X is empty"),
        (da.ones(4), {}, "a row for each point"),
        ([[0], [1]], {"n_blocks": 3}, "would leave blocks empty"),
        ([[0], [1]], {"init": [[0, 0]]}, r"should have \(2, 1\)"),
        ([[0], [1]], {"init": "best"}, "init must be"),
        ([[0], [1]], {"tol": -1}, "tol must be"),
    ],
)
def test_bad_input_is_named(points, options, message):
    with pytest.raises(BadInputError, match=message):
        KMeans(2, **options).fit(points)
