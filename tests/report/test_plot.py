import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cosim
from cosim.report.latex import format_tabular


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_match_summary_and_use_labels():
    trips = cosim.run_replay("testbed", agents=["ts", "greedy"], seeds=6, trips=150, out="run")
    ax = cosim.plot_regret(trips, ax=Figure().subplots(), labels={"ts": "Thompson"})
    summary = pd.read_csv("run/summary.csv").set_index("agent").rename(index={"ts": "Thompson"})
    assert {line.get_label(): line.get_ydata()[-1] for line in ax.lines} == pytest.approx(
        summary["cumulative_regret"].to_dict()
    )
    band_maxima = [band.get_paths()[0].vertices[:, 1].max() for band in ax.collections]
    assert sorted(band_maxima) == pytest.approx(sorted(summary["cumulative_regret_high"]), rel=0.02)
    assert "resampling the 6 seeds" in ax.get_legend().get_title().get_text()
    late_ax = cosim.plot_regret(trips[trips["trip"] >= 100], ax=Figure().subplots(), labels=["A", "B"])
    [line] = [line for line in late_ax.lines if line.get_label() == "A"]
    assert line.get_xydata()[-1] == pytest.approx(
        [150, trips.query("agent == 'ts' and trip >= 100")["regret"].sum() / 6]
    )


def test_twenty_agents_have_distinct_styles_and_literal_labels(build_trips):
    names = ["_hidden", r"$\nonsense$", *(f"agent{number}" for number in range(18))]
    ax = cosim.plot_regret(
        build_trips(**{name: np.full((1, 1, 4), i) for i, name in enumerate(names)}), Figure().subplots()
    )
    assert len({(line.get_color(), str(line._unscaled_dash_pattern)) for line in ax.lines}) == 20  # no public getter
    assert "_hidden" in get_legend_labels(ax)
    ax.figure.savefig("labels.pdf")


def test_agent_with_missing_trips_appears_only_in_legend(build_trips):
    ax = cosim.plot_regret(build_trips(complete=np.ones((2, 1, 5)), incomplete=np.ones((2, 1, 4))), Figure().subplots())
    assert get_legend_labels(ax) == ["complete", "incomplete (trips missing)"]


def test_trips_without_attrs_need_resample_for_intervals(build_trips):
    trips = build_trips(a=np.random.default_rng(0).random((6, 2, 5)))
    assert "range over the 2 seeds" in cosim.plot_regret(trips, Figure().subplots()).get_legend().get_title().get_text()
    assert (
        "6 pairs" in cosim.plot_regret(trips, Figure().subplots(), resample="pair").get_legend().get_title().get_text()
    )


def test_mixed_worlds_and_duplicate_trips_are_rejected(build_trips):
    trips = build_trips(a=np.ones((1, 1, 3)))
    with pytest.raises(cosim.UserError, match="several worlds"):
        cosim.plot_regret(pd.concat([trips.assign(world="kde"), trips.assign(world="linear")]))
    with pytest.raises(cosim.UserError, match="twice"):
        cosim.plot_regret(pd.concat([trips, trips]))


def test_latex_escapes_special_characters():
    text = format_tabular({"agent": [r"[a_b]#\input{x}%&~<"], "gap": ["-1.0 ± 2"], "sd": ["-"]}, ["one\ntwo"])
    assert r"{[}a\_b]\#\textbackslash{}input\{x\}\%\&\textasciitilde{}\textless{} & $-$1.0 $\pm$ 2 & -- \\" in text
    assert text.startswith("% one two\n\\begin{tabular}{lrr}")
