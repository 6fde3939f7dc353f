"""The traffic models agree with direct computations, and their samples with their means."""

import dataclasses
import importlib.util

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosim
from cosim import DAY
from cosim.traffic import testbed
from cosim.traffic.kde import KdeTrafficModel
from cosim.traffic.model import ScaledTrafficModel
from cosim.traffic.recording import RecordBatches
from cosim.traffic.synthetic import LinearTrafficModel, PiecewiseTrafficModel

THESIS_RULES = {"bandwidth": "silverman", "unrecorded": "free-flow"}


def compute_expected_weights(entered, time, begin=0):
    times_of_day = entered % DAY
    bandwidth = max(len(times_of_day) ** (-1 / 6) * ((times_of_day - begin) % DAY).std(), 1)
    z = (((times_of_day - time + DAY / 2) % DAY - DAY / 2) / bandwidth) ** 2
    weights = np.exp((z.min() - z) / 2)
    return weights / weights.sum()


def fit_kde(network, *edges, **rules):
    """Fit a model to each edge's (entered, times), or (entered, times, censored)."""
    batches = []
    for edge, (entered, times, *flags) in enumerate(edges):
        censored = np.array(flags[0], bool) if flags else np.zeros(len(entered), bool)
        batches.append((np.full(len(entered), edge), np.array(entered, float), np.array(times, float), censored))
    counts = np.bincount(np.concatenate([batch[0] for batch in batches]), minlength=len(network))
    return KdeTrafficModel.fit(RecordBatches(counts, batches), network, **rules)


def generate_clusters(rng, count):
    """Generate records in three clusters of any width, anywhere in two days, with times that jump between them."""
    cluster = rng.integers(3, size=count)
    entered = np.abs(
        rng.uniform(0, 2 * DAY, 3)[cluster] + rng.normal(size=count) * 10 ** rng.uniform(0, 4.5, 3)[cluster]
    )
    if rng.random() < 0.3:
        entered = entered[0] + rng.uniform(0, 3600, count)
    return entered, (rng.exponential(1, count) * 10 ** rng.uniform(0, 2.5, 3)[cluster]).round()


@given(seed=st.integers(0, 10**6), count=st.sampled_from([1, 2, 3, 10, 300, 50_000]), is_only_edge=st.booleans())
def test_means_are_the_kernel_weighted_means(grid, seed, count, is_only_edge):
    rng = np.random.default_rng(seed)
    entered, times = generate_clusters(rng, count)
    model = fit_kde(
        grid, (entered, times), *([] if is_only_edge else [(np.arange(0, DAY, 600), np.ones(144))]), **THESIS_RULES
    )
    for time in [0, DAY - 1e-9, *rng.uniform(0, 3 * DAY, 15), *model.compute_departures(rng.random(15))]:
        means = model.means(time)
        assert means[0] == pytest.approx(
            compute_expected_weights(entered, time, model.periods[0, 0]) @ times, rel=2e-3, abs=1e-4
        )
        assert means[2:] == pytest.approx(grid.free_flow[2:])


@pytest.mark.parametrize("name", ["day", "busy-day"])
def test_luxembourg_agrees_with_the_reference(data, luxembourg, name):
    spec = importlib.util.spec_from_file_location("reference", data.parent / "tools" / "reference.py")
    reference = importlib.util.module_from_spec(spec)
    exec(spec.loader.get_source("reference"), vars(reference))  # an import would write beside it
    recording = data / "luxembourg" / f"{name}.parquet"
    expected_model = reference.City(data / "luxembourg/luxembourg.net.xml.gz", recording)
    model = KdeTrafficModel.open(recording, luxembourg, **THESIS_RULES)
    for time in [0, 86_399, *np.random.default_rng(0).uniform(0, DAY, 1)]:
        assert model.means(time) == pytest.approx(expected_model.means(time), rel=1e-3, abs=1e-6)

    pairs = data / "luxembourg" / "pairs.csv"
    trips = cosim.run_replay(
        pairs.with_name("luxembourg.sumocfg"), recording=recording, pairs=pairs, agents="ts", trips=1, **THESIS_RULES
    )
    regret = 0
    for trip in trips.itertuples():
        means = expected_model.means(trip.depart)
        best = expected_model.route(means, expected_model.index[trip.origin], expected_model.index[trip.destination])
        expected = means[[expected_model.index[edge] for edge in trip.route]].sum()
        assert (trip.best_time, trip.expected_time) == pytest.approx((means[best].sum(), expected), rel=1e-4)
        regret += expected - means[best].sum()
    assert trips.regret.sum() == pytest.approx(regret, rel=1e-3)


def create_models(grid):
    rng = np.random.default_rng(5)
    records = [generate_clusters(rng, count) for count in (1, 2, 5, 40, 400, 4000, 4000, 4000)]
    entered = np.arange(0, DAY, 45)
    records.append(
        (entered, rng.uniform(5, 15, len(entered)) * np.where((entered > 29_950) & (entered < 70_030), 9, 1))
    )
    kde = fit_kde(grid, *records)
    slowed = ScaledTrafficModel(kde, rng.uniform(1, 4, len(grid)))
    return {
        "kde": kde,
        "silverman": fit_kde(grid, *records, **THESIS_RULES),
        "works": slowed,
        "linear": LinearTrafficModel(grid, 4),
        "piecewise": PiecewiseTrafficModel(grid, 1),
        "testbed": testbed.TestbedTrafficModel(3, 1),
    }


@pytest.mark.parametrize("name", ["kde", "silverman", "works", "linear", "piecewise", "testbed"])
@pytest.mark.parametrize("time", [10.0, 30_000.0, 70_000.0])
def test_samples_average_to_the_stated_mean(grid, name, time):
    model = create_models(grid)[name]
    edges = np.arange(12)
    samples = np.array([model.sample(edges, time, key) for key in range(5000)])
    assert samples.min() >= 0
    assert (np.abs(samples.mean(axis=0) - model.means(time)[edges]) <= 4 * samples.std(axis=0) / 5000**0.5 + 0.01).all()


def test_distant_records_are_sampled_in_proportion_to_their_weight(grid):
    entered = np.concatenate([[8000.0], np.linspace(20_000, 60_000, 20_000)])
    model = fit_kde(grid, (entered, (entered > 8000) * 1.0), **THESIS_RULES)
    # At 10,000 s, one record is near and all others far.
    fraction = np.mean([model.sample(np.array([0]), 10_000.0, key)[0] > 0.5 for key in range(20_000)])
    assert 0.005 < fraction == pytest.approx(1 - compute_expected_weights(entered, 10_000)[0], abs=0.004)


def test_an_edges_noise_does_not_depend_on_the_route(grid):
    for model in create_models(grid).values():
        assert model.sample(np.array([3, 5, 7]), 9.0, 42)[1] == model.sample(np.array([5]), 9.0, 42)[0]
        assert len({model.sample(np.array([5]), 9.0, key)[0] for key in range(30)}) > 5


def test_departures_come_from_the_recorded_parts_of_the_day(grid):
    entered = np.concatenate([np.arange(23 * 3600, 25 * 3600, 60), np.arange(8 * 3600, 9 * 3600, 60)])
    hours = fit_kde(grid, (entered, np.ones(len(entered)))).compute_departures(np.arange(3000) / 3000) // 3600
    assert dict(zip(*np.unique_counts(hours), strict=True)) == pytest.approx({0: 1000, 8: 1000, 23: 1000}, abs=20)


def test_the_synthetic_models_follow_the_thesis(grid):
    linear = LinearTrafficModel(grid, 0)
    piecewise = PiecewiseTrafficModel(grid, 0)
    times = np.array([0, 20_000, 80_000])
    features = np.concatenate([grid.features(time, scaled=True)[:, :8] for time in times])
    means = np.concatenate([linear.means(time) for time in times])
    assert features @ np.linalg.lstsq(features, means)[0] == pytest.approx(means)
    assert linear.means(DAY / 2).mean() == pytest.approx(5)
    edge = grid.index["A0A1"]  # from latitude 0 to 1/4
    assert (piecewise.means(43_199)[edge], piecewise.means(43_200)[edge]) == pytest.approx((1.25, 8.75))


@given(seed=st.integers(0, 10**6), count=st.sampled_from([1, 2, 3, 10, 300, 5000]))
def test_cv_means_lie_within_the_records(grid, seed, count):
    rng = np.random.default_rng(seed)
    entered, times = generate_clusters(rng, count)
    entered = entered.round()
    model = fit_kde(grid, (entered, times))
    for time in [0, DAY - 1e-9, *rng.uniform(0, 3 * DAY, 15), *entered[:5]]:
        assert times.min() - 1e-6 <= model.means(time)[0] <= times.max() + 1e-6
        assert model.sample(np.array([0]), time, seed)[0] >= 0


@pytest.mark.parametrize("bandwidth", ["cv", "silverman"])
def test_hours_across_midnight_give_the_same_means_as_at_noon(grid, bandwidth):
    offsets = np.arange(0, 7200, 20)
    times = np.where(offsets < 3600, 10, 100) + np.random.default_rng(0).uniform(-1, 1, len(offsets))
    noon, midnight = (fit_kde(grid, (hour * 3600 + offsets, times), bandwidth=bandwidth) for hour in (11, 23))
    for offset in range(0, 7200, 170):
        assert midnight.means(23 * 3600 + offset)[0] == pytest.approx(noon.means(11 * 3600 + offset)[0], rel=1e-3)
    assert [midnight.means(time)[0] for time in (23.1 * 3600, 0.9 * 3600)] == pytest.approx([10, 100], rel=0.05)


@pytest.mark.parametrize(("headway", "duration"), [(3, 300), (3, 1800), (40, 600), (40, 3600), (400, 1800)])
def test_a_slowdown_does_not_affect_other_departures(grid, headway, duration):
    rng = np.random.default_rng(1)
    entered = np.arange(25_000, 35_000, headway)
    is_slow = (entered >= 28_000) & (entered < 28_000 + duration)
    model = fit_kde(grid, (entered, np.where(is_slow, 200, 15) * rng.uniform(0.8, 1.2, len(entered))))
    for time in (25_000, 27_700, 27_999, 28_000 + duration + headway):
        assert model.means(time)[0] == pytest.approx(15, rel=0.2)
    for time in entered[is_slow][[0, -1]]:
        assert model.means(time)[0] == pytest.approx(200, rel=0.2)


def test_cv_follows_a_peak_and_averages_over_signal_cycles(grid):
    rng = np.random.default_rng(2)
    entered = rng.uniform(0, DAY, 20_000)
    peak = 20 + 40 * np.exp(-0.5 * ((entered - 28_800) / 1800) ** 2)
    red_wait = np.maximum(45 - entered % 90, 0)  # 11.25 s on average
    model = fit_kde(grid, (entered, peak + red_wait))
    assert model.means(28_800)[0] == pytest.approx(71.25, rel=0.06)
    assert [model.means(time)[0] for time in range(50_000, 50_200, 10)] == pytest.approx([31.25] * 20, rel=0.08)


@pytest.mark.parametrize("bandwidth", ["cv", "silverman"])
def test_lower_bounds_give_the_kaplan_meier_mean(grid, bandwidth):
    # The survival function falls by 1/5 at 10 s, by 4/15 at 30 s and by 8/15 at 50 s.
    model = fit_kde(grid, ([100] * 5, [10, 20, 30, 40, 50], [0, 1, 0, 1, 0]), bandwidth=bandwidth)
    assert model.means(100)[0] == pytest.approx(10 / 5 + 30 * 4 / 15 + 50 * 8 / 15)


def test_short_bounds_at_the_end_do_not_lower_the_mean(grid):
    entered = np.arange(0, 600, 5)
    model = fit_kde(grid, (entered, np.minimum(50, 600 - entered), entered > 550), ([599], [1], [True]))
    assert model.means(595)[0] == pytest.approx(50)
    assert model.means(595)[1] >= grid.free_flow[1]


def test_a_blocked_edge_stays_slow_after_its_last_entry(grid):
    entered = np.arange(0, 600, 10)
    is_blocked = entered >= 330
    model = fit_kde(grid, (entered, np.where(is_blocked, 1200 - entered, 49), is_blocked))
    assert [model.means(time)[0] for time in (0, 320)] == pytest.approx([49, 49])
    assert min(model.means(time)[0] for time in (330, 590, 1200)) >= 800
    assert model.means(1200)[2:] == pytest.approx(grid.free_flow[2:] + grid.feature("signal_wait")[2:])


def test_unrecorded_edges_get_the_delay_of_similar_edges(grid):
    signal_wait = grid.feature("signal_wait")
    expected = grid.free_flow + signal_wait + 3
    unrecorded = np.arange(len(grid)) % 4 == 0
    assert signal_wait[unrecorded].any()
    records = [
        ([], []) if is_unrecorded else ([100], [time]) for is_unrecorded, time in zip(unrecorded, expected, strict=True)
    ]
    model = fit_kde(grid, *records)
    assert model.means(100) == pytest.approx(expected)
    assert model.sample(np.flatnonzero(unrecorded), 100, 1) == pytest.approx(expected[unrecorded])
    assert fit_kde(grid, *records, unrecorded="free-flow").means(100)[unrecorded] == pytest.approx(
        grid.free_flow[unrecorded]
    )


def test_covers_time_wraps_at_midnight(grid):
    entered = np.arange(23 * 3600, 25 * 3600, 60)
    model = fit_kde(grid, (entered, np.ones(len(entered))))
    assert [hour for hour in range(48) if model.covers_time(hour * 3600 + 1800)] == [0, 23, 24, 47]


def test_cache_key_includes_the_rules_and_the_network_features(grid, tmp_path):
    recording = tmp_path / "day.csv"
    recording.write_text(f"edge,entered,travel_time\n{grid.edge_ids[0]},25000,30\n{grid.edge_ids[0]},26000,30\n")
    attributes = grid.attributes.copy()
    attributes[1, grid.feature_names.index("signal_wait")] += 7
    retimed = dataclasses.replace(grid, attributes=attributes)
    assert KdeTrafficModel.open(recording, retimed).means(0)[1] == pytest.approx(
        KdeTrafficModel.open(recording, grid).means(0)[1] + 7
    )
    assert KdeTrafficModel.open(recording, grid, unrecorded="free-flow").means(0)[1] == grid.free_flow[1]
    with pytest.raises(ValueError, match="bandwidth must be"):
        KdeTrafficModel.open(recording, grid, bandwidth="scott")
