import json
import shutil
import subprocess
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import cosim
from cosim.report.writer import write_report
from support import ROOT, run_cli

FILE_NAME_WITH_MARKUP = "=<img src=x onerror=alert(1)>&'\"<!--$^$.py"
AGENT_SOURCE = """
import cosim

class Noisy(cosim.Agent):
    spread: float = 1.0
    fail_at: int = -1
    note: str = ""

    def costs(self, trip):
        assert trip.number != self.fail_at
        return self.network.free_flow * self.rng.lognormal(0, self.spread, len(self.network))
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_report(browser):
    """Return a function that opens a report offline. Any error, log message, dialog or request fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1320, "height": 900})
    problems = []

    def open_page(directory):
        page = context.new_page()
        url = Path(directory, "report.html").absolute().as_uri()
        page.on("request", lambda request: request.url == url or problems.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(url)
        assert "NaN" not in page.evaluate("[...document.querySelectorAll('main')].map(m => m.innerHTML).join()")
        return page

    yield open_page
    context.close()
    assert not problems


def get_page_data(page):
    return json.loads(page.locator("#data").text_content())


def test_twenty_agents_in_two_worlds_have_distinct_labels_and_styles(open_report, grid_file):
    Path("noisy.py").write_text(AGENT_SOURCE)
    grid = {"agent": "noisy.py:Noisy", "spread": [round(0.05 * n, 2) for n in range(1, 21)]}
    Path("s.toml").write_text('world = ["linear", "piecewise"]\npairs = 5\ntrips = 6')
    cosim.run_study("s.toml", scenario=grid_file, agents=[grid], out="run")
    page = open_report("run")
    summary = pd.read_csv("run/summary.csv")
    for world, expected in summary.groupby("world"):
        page.get_by_role("button", name=world, exact=True).click()
        assert page.locator("main:visible .ranking tbody th").all_inner_texts() == list(expected["agent"])
        assert f"{expected['gap'].iloc[-1]:+,.1f} [" in page.locator("main:visible .ranking tbody tr").last.inner_text()
        assert page.locator("main:visible section:visible").count() == 9
        names = page.locator("main:visible [data-chart=regret] text.name")
        boxes = [name.bounding_box() for name in names.all()]
        assert len(boxes) == 20
        assert all(abs(a["y"] - b["y"]) > 13 for a, b in combinations(boxes, 2))
        assert len(set(names.evaluate_all("all => all.map(name => name.lastChild.data)"))) == 20
    curves = page.locator("main:visible [data-chart=regret] .curve")
    styles = curves.evaluate_all("all => all.map(c => c.getAttribute('stroke') + c.getAttribute('stroke-dasharray'))")
    assert len(set(styles)) == 20
    page.locator("main:visible .ranking tbody tr").first.click()
    assert curves.count() == 19
    page.get_by_role("button", name="Log", exact=True).click()
    page.locator("main:visible [data-chart=regret] svg").hover()
    assert page.locator(".tooltip div").count() == 19
    assert page.locator(".tooltip").evaluate("node => node.style.left").endswith("px")
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")
    assert {path.name for path in Path("run/paper/linear").iterdir()} == {
        *("regret.pdf", "time-of-day.pdf", "decision-time.pdf", "routes.pdf", "ranking.tex", "by-pair.tex")
    }


def test_map_and_time_of_day_data_match_trips(open_report, grid_file, grid):
    trips = cosim.run_replay(grid_file, world="piecewise", agents=["ts", "free-flow"], trips=100, seeds=2, out="run")
    page = open_report("run")
    world = cosim.load_world("run")
    [data] = get_page_data(page)["worlds"]
    series = trips.query("agent == 'ts' and pair == 1 and seed == 0")
    pair_map = data["maps"][1]
    for routes, (edges, percentages) in zip(
        (series["route"][:10], series["route"][-10:]), pair_map["driven"]["0"], strict=True
    ):
        counts = Counter(grid.index[edge] for route in routes for edge in set(route))
        assert dict(zip(edges, percentages, strict=True)) == {edge: 10 * count for edge, count in counts.items()}
    assert len(pair_map["best"]) > 12
    for depart, _, route in pair_map["best"]:
        means = world.means(depart)
        assert means[route].sum() == pytest.approx(means[grid.shortest_path(means, route[0], route[-1])].sum())
    [row] = [row for row in data["rows"] if row["agent"] == 0]
    hourly = (
        trips.query("agent == 'ts'").groupby(trips["depart"] // data["day"]["width"])[["regret", "travel_time"]].mean()
    )
    assert np.allclose([row["regret"], row["travel"]], hourly.T, atol=0.01)
    assert "range over the 2 seeds" in page.locator("[data-chart=regret]").inner_text()
    best = page.locator("figure").last
    before = best.inner_text()
    page.get_by_label("Hour").fill("0")
    assert best.inner_text() != before
    page.get_by_role("combobox", name="Agent").select_option(label="free-flow")
    assert page.locator("figure").first.locator("path.road").count() == 1


def test_user_text_is_escaped(open_report):
    Path(FILE_NAME_WITH_MARKUP).write_text(AGENT_SOURCE)
    spec = f"{FILE_NAME_WITH_MARKUP}:Noisy:note=</script><b>"
    stdout = run_cli("replay", "testbed", "--agent", spec, "--trips", 5, "--out", "<i>run").stdout
    assert f"\n{spec} " in stdout
    page = open_report("<i>run")
    assert page.locator(".ranking tbody th").all_inner_texts() == [spec]
    assert page.locator("h1").inner_text() == "<i>run"
    assert page.locator("img").count() == 0
    assert pd.read_csv("<i>run/summary.csv")["agent"].tolist() == [f"'{spec}"]
    run_cli("report", "<i>run")
    assert Path("<i>run/paper/regret.pdf").read_bytes().startswith(b"%PDF")


def test_manifest_text_is_escaped_in_report_without_trips(open_report):
    markup = "</script><img src=x>{{ 6 * 7 }}'\"&amp;"
    manifest = json.loads((ROOT / "tests/fixtures/v1/study/run.json").read_text())
    manifest["worlds"][markup] = manifest["worlds"].pop("linear")
    manifest |= {"status": "failed", "error": markup, "measured": {"failures": [markup]}, "agents": {markup: {}}}
    Path("run").mkdir()
    Path("run/run.json").write_text(json.dumps(manifest))
    write_report(Path("run"))
    page = open_report("run")
    assert page.locator(".warning").inner_text().splitlines() == ["Failed.", markup, markup]
    assert page.locator("nav button").all_inner_texts() == ["piecewise", markup]
    assert markup in page.locator("dt").all_inner_texts()
    assert get_page_data(page)["agents"][0]["name"] == markup
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("fail_at", [0, 1, 3])
def test_failed_run_shows_warning_and_has_no_ranking(open_report, fail_at):
    Path("noisy.py").write_text(AGENT_SOURCE)
    with pytest.raises(cosim.AgentError):
        cosim.run_replay("testbed", agents=f"noisy.py:Noisy:fail_at={fail_at}", trips=5, out="run")
    assert f"on trip {fail_at}" in open_report("run").locator(".warning").inner_text()
    assert pd.read_csv("run/summary.csv")["cumulative_regret"].isna().all()
    assert ("Not ranked" if fail_at else "No trip has finished") in run_cli("report", "run").stdout


def test_live_report_labels_regret_as_estimate(open_report):
    cosim.run_live(
        "town", agents=["free-flow", "sumo-router"], begin="03:00", end="03:30", warmup=0, trips=3, out="run"
    )
    page = open_report("run")
    assert "Estimated cumulative regret" in page.locator("[data-chart=regret] h2").inner_text()
    assert "Observed seconds a trip" in page.locator("[data-chart=gap]").text_content()
    notes = page.locator(".ranking").inner_text()
    assert "Intervals need 5 seeds" in notes
    assert "minus that of the reference agent (free-flow)" in notes
    assert "A probe is an extra car" in notes


def test_report_depends_only_on_output_directory(grid_file):
    shutil.copy(grid_file, "city.net.xml")
    cosim.run_replay("city.net.xml", world="linear", agents="ts", trips=1, out="run")
    Path("city.net.xml").unlink()
    expected_page = Path("run/report.html").read_bytes()
    Path("destination").mkdir()
    moved = Path("run").move_into("destination")
    (moved / "report.html").unlink()
    run_cli("report", moved)
    assert (moved / "report.html").read_bytes() == expected_page
    assert "is not a run directory" in run_cli("report", "destination", expected_exit_code=2).stderr


def test_replay_imports_neither_matplotlib_nor_dask():
    code = "import sys, cosim; cosim.run_replay('testbed', agents='greedy', trips=3); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "cosim.report.page_data" in modules
    assert not {"matplotlib", "distributed"} & set(modules)
