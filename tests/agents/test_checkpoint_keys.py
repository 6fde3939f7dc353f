"""The keys of each agent's checkpoint are a stored format, so a renamed attribute must not change them."""

import pytest

from agents.driving import LEARNING_AGENTS, create_learner, drive_trips, get_fast_options

COMMON_KEYS = "t history.edges history.clock history.times history.decisions"
STATISTICS_KEYS = "count total squares"
ENSEMBLE_KEYS = "stage cuts totals model.roots model.children model.feature model.threshold model.value"
KEYS_BY_PREFIX = {
    "explore-first": f"{STATISTICS_KEYS} chosen",
    "lin-": "gram moment",
    "neural-": "table trained fresh",
    "teucb-": ENSEMBLE_KEYS,
    "tets-": ENSEMBLE_KEYS,
    "tree-bootstrap-": "pool index used",
    "pooled": (
        "survey blockages model.rows model.weights model.weight_variances model.covariance model.prior_noise "
        "model.unavoidable model.period model.span model.seen model.due watch.sums watch.runs watch.frozen "
        "watch.changes watch.gathered watch.city_sums watch.step_variance"
    ),
}


@pytest.mark.parametrize("name", LEARNING_AGENTS)
def test_checkpoint_keys(name, grid):
    learner = create_learner(name, grid, **get_fast_options(name))
    drive_trips(learner, range(12))
    expected = next((keys for prefix, keys in KEYS_BY_PREFIX.items() if name.startswith(prefix)), STATISTICS_KEYS)
    assert set(learner.state()) == {*COMMON_KEYS.split(), *expected.split()}


def test_field_names_of_structured_arrays():
    state = create_learner("pooled").state()
    row_fields = "edge cells count news floor prior level_spread prior_noise plain_noise noise swing mean covariance"
    assert list(state["model.rows"].dtype.names) == row_fields.split()
    assert state["watch.changes"].dtype.names == ("edge", "actual", "usual", "chance", "began", "seen")
