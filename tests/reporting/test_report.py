import os

import numpy as np
import pytest

from mlbench.reporting import overview, page
from mlbench.reporting.sections import arrange
from tests.reporting import browser
from tests.reporting.simulate import (
    archive,
    changed,
    comparison,
    decoding,
    eventful,
    failed,
    history,
    lossy,
    quantised,
    record,
    with_latency,
)

HOSTILE = '</script><img src="x" onerror="window.hacked=1"><a href="#x">%{x}</a> {{ 7*7 }}'
PATIENCE_MS = 120_000


def test_means_are_geometric_and_over_the_workloads_that_all_ran():
    rng = np.random.default_rng(0)
    rows = [
        comparison(rng, name, {"tf": 1, "jax": jax, "torch": 1, "paddle": 1}, noise=0)
        for name, jax in (("a", 0.25), ("b", 1), ("c", 100))
    ]
    rows[2][2] = changed(rows[2][2], status="mismatch")
    records = [
        failed(r, "unavailable", "absent") if r.backend == "paddle" else r for row in rows for r in row
    ]
    summary = overview.summarise(*arrange(records))
    assert summary.shared == 2
    means = {standing.contender: standing.mean for standing in summary.standings}
    assert means == {"jax": pytest.approx(0.5), "tf": 1, "torch": 1, "paddle": None}


def test_a_curve_holds_everything_else_fixed():
    records = [
        record(
            "conv",
            {"backend": "tf", "threads": threads},
            [[1e-3]],
            axes={"batch_size": batch, "stage": stage},
        )
        for stage in ({"size": 56, "channels": 64}, {"size": 14, "channels": 256})
        for batch in (8, 1)
        for threads in (1, 2)
    ]
    curves = overview.curves(*arrange(records))
    assert sorted(curve.axis for curve in curves) == ["batch_size"] * 2 + ["threads"] * 4
    assert curves[0].title == "conv size=56 channels=64"
    assert {name: [x for x, _ in points] for name, points in curves[0].series.items()} == {
        "tf threads=1": [1, 8],
        "tf threads=2": [1, 8],
    }


@pytest.fixture(scope="module")
def tab():
    """Reports load several times as fast in a tab that has compiled Plotly for the same address."""
    if browser.executable() is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not on PATH")
    with browser.chromium() as started:
        made = started.new_page(offline=True)
        made.set_default_timeout(PATIENCE_MS)
        yield made


@pytest.fixture
def opened(tab, tmp_path_factory):
    """Opens a report, and fails the test if it logs an error or asks for anything."""
    path = tmp_path_factory.getbasetemp() / "report.html"
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: message.type == "error" and trouble.append(message.text),
        "request": lambda request: request.url != path.as_uri() and trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(records, **more):
        path.write_text(page.render(archive(records, **more)), encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    yield open_report
    tab.goto("about:blank")
    # The pointer would hover over the next report.
    tab.mouse.move(0, 0)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


def column(tab, place):
    return tab.locator(f"#cases tbody td:nth-child({place})").all_text_contents()


def test_the_page_draws_sorts_and_filters(opened):
    records = eventful()
    tab = opened(records)
    for chart in "ratios", "scaling", "roofline", "samples", "profiles":
        assert tab.locator(f"#{chart} .point").count() > 0
    assert not tab.is_visible("#quality")
    drawn = tab.evaluate("document.querySelector('#ratios .chart').data.find(t => t.name == 'torch').x")
    assert drawn == [r.ratio.value for r in records if r.backend == "torch" and r.ranked]
    assert "It took over 600 s." in tab.inner_text("#failures")
    assert "Simulated CPU" in tab.inner_text("#environment")

    tab.click("#cases th >> text=Time")
    assert column(tab, 4)[0].startswith("★ 42.5 µs")
    assert column(tab, 3)[-4:] == ["mismatch", "unrankednote", "timeout", "unsupported"]
    tab.fill("#filter", "depthwise jax")
    tab.wait_for_selector("#cases .pager >> text=1–3 of 3")
    assert column(tab, 2) == ["jax"] * 3
    assert tab.locator("#ratios .scatterlayer .point").count() == 3
    tab.click("#cases tbody tr:last-child")
    assert "batch_size=64" in tab.inner_text("#samples h2")


def test_the_page_has_the_percentiles_that_are_known(opened):
    many, few = comparison(np.random.default_rng(0), "conv", {"tf": 2e-3, "jax": 1e-3})
    tab = opened([with_latency(many, [[2e-3] * 192 + [0.02] * 8] * 5), with_latency(few, [[1e-3] * 20] * 5)])
    assert tab.locator("#cases th").all_text_contents()[5:9] == ["p50", "p90", "p99", "Slowest call"]
    assert column(tab, 8) == ["20.00 ms(20.00–20.00)", "–"]
    assert column(tab, 9) == ["20.0 msof 1,000", "1.00 msof 100"]


def test_the_page_says_not_compared_and_draws_no_such_ratio(opened):
    records = comparison(np.random.default_rng(0), "conv", {"tf": 2e-3, "jax": 1e-3})
    tab = opened([records[0], changed(records[1], check={})])
    assert column(tab, 5) == ["baseline", "not compared"]
    assert "★" not in tab.inner_text("#cases tbody")
    assert tab.inner_text("#ratios-title") == "Times"
    assert tab.inner_text("[data-contender=jax] .mean") == "not compared"


def test_a_users_text_stays_text_in_the_page(opened):
    rng = np.random.default_rng(0)
    contenders = [({"backend": "tf", "tag": tag}, 1e-3) for tag in ("<b>a</b>", HOSTILE)]
    profile = {"trace": HOSTILE, "steps": 1, "operators": {HOSTILE: 1.0}}
    fields = {"experiment": HOSTILE, "notes": {HOSTILE: HOSTILE}, "metrics": {HOSTILE: float("nan")}}
    records = [
        each
        for size in (1, 2)
        for each in comparison(rng, HOSTILE, contenders, axes={HOSTILE: size}, profile=profile, **fields)
    ]
    records.append(failed(record(experiment="second"), "error", HOSTILE))
    tab = opened(records, environment={"command": HOSTILE, "packages": {HOSTILE: HOSTILE}})
    assert tab.inner_text("h1") == f"{HOSTILE}, second"
    assert column(tab, 1)[0].startswith(HOSTILE)
    assert tab.locator("#ratios .legendtext").all_text_contents() == [
        "tag=<b>a</b> (baseline)",
        f"tag={HOSTILE}",
    ]
    assert tab.locator("img, .main-svg a").count() == 0
    tab.select_option("#section", index=1)
    assert column(tab, 3) == ["error"]
    assert not tab.is_visible("#ratios")


def test_the_page_draws_time_against_quality_and_names_what_is_over_budget(opened):
    tab = opened(quantised())
    plots = "[...document.querySelectorAll('#quality .js-plotly-plot')]"
    assert tab.evaluate(f"{plots}.map(p => p.data.map(t => t.y[0]))") == [
        [1, 1, 0.9812, 1, 0.99962],
        [1, 1, 0.9914, 1],
    ]
    assert tab.evaluate(f"{plots}.map(p => p.layout.shapes.map(s => s.y0))") == [[0.95], [0.95]]
    assert tab.inner_text("#quality figure p") == "Not drawn: openvino int8 (mismatch), lossy cos 0.620"
    assert [time.endswith("lossy") for time in column(tab, 4) if "★" in time] == [True, True]
    assert {"0.991", "99.6%", "24.3 MiB", "120 ms", "19.3 images/s"} <= set(
        tab.locator("#cases tbody tr:nth-child(10) td").all_text_contents()
    )
    assert "lossy" in tab.inner_text("[data-contender='onnxruntime int8']")
    assert "lossy" not in tab.inner_text("[data-contender=onnxruntime]")


def test_a_language_model_is_drawn_in_tokens_a_second_and_by_its_divergence(opened):
    tab = opened(decoding())
    curve = "document.querySelector('#scaling .js-plotly-plot')"
    assert tab.evaluate(f"{curve}.layout.yaxis.title.text") == "tokens/s"
    assert tab.evaluate(f"{curve}.data[0].x") == [64, 256, 1024]
    assert tab.evaluate(f"{curve}.data[0].y") == pytest.approx([48.4, 44.3, 33.1], rel=0.03)
    tab.select_option("#scaling select", "time")
    assert tab.evaluate(f"{curve}.data[0].y[0]") == pytest.approx(0.0206, rel=0.03)
    plot = "document.querySelector('#quality .js-plotly-plot')"
    assert tab.evaluate(f"{plot}.data.map(t => t.y[0])") == [1e-12, 0.23]
    bottom, top = tab.evaluate(f"{plot}.layout.yaxis.range")
    assert top < 0 and tab.evaluate(f"{plot}.layout.shapes[0].y0") == 0.6 < bottom


def test_the_quality_chart_keeps_text_as_text_and_takes_nothing_unchecked_for_exact(opened):
    lineup = [({"backend": "tf", "tag": f"{i}{HOSTILE}"}, 1e-3) for i in range(3)]
    drawn, scored, unchecked = comparison(
        np.random.default_rng(0), HOSTILE, lineup, items_unit=HOSTILE, items_per_second=1
    )
    scored = lossy(scored, None, {"metric": HOSTILE}, metric=1)
    tab = opened([lossy(drawn, 0.99, {"cosine": 0.9}), scored, changed(unchecked, check={})])
    assert tab.locator("#quality .legendtext").all_text_contents() == [f"tag=0{HOSTILE} (lossy)"]
    assert f"tag=1{HOSTILE} (no cosine)" in tab.inner_text("#quality figure p")
    assert f"{HOSTILE}/s" in tab.locator("#cases th").all_text_contents()
    assert tab.locator("img, .main-svg a").count() == 0


def test_5000_cases_make_a_small_document(opened):
    pair = comparison(np.random.default_rng(0), "conv", {"tf": 2e-3, "jax": 1e-3})
    records = [
        each.model_copy(
            update={
                "benchmark": f"b{i // 5}",
                "axes": {"size": i % 5 + 1},
                "workload": str(i),
                "id": f"{i}-{j}",
            }
        )
        for i in range(2500)
        for j, each in enumerate(pair)
    ]
    tab = opened(records)
    assert tab.evaluate("document.querySelectorAll('*').length") < 5000
    tab.click("#cases .pager button:last-child")
    assert "41–80 of 5000" in tab.inner_text("#cases .pager")
    tab.fill("#filter", "b499")
    tab.wait_for_selector("#cases .pager >> text=1–10 of 10")


def test_a_history_is_drawn_with_its_steps_and_gaps_and_other_charts_show_only_its_ends(opened):
    records = history(np.random.default_rng(0), [1] * 6 + [1.3] * 6)
    records[3] = failed(records[3], "unavailable", "It cannot be built.")
    records[6] = changed(records[6], commit=records[6].commit.model_dump() | {"subject": HOSTILE})
    tab = opened(records)
    times, _, gaps = tab.evaluate("document.querySelector('#history .js-plotly-plot').data")
    assert (times["y"][3], gaps["x"]) == (None, [3])
    assert times["y"][6] == pytest.approx(records[0].seconds.median * records[6].ratio.value)
    assert tab.locator("#history .annotation").all_text_contents() == ["▲ +30%"]
    tab.evaluate("Plotly.Fx.hover(document.querySelector('#history .js-plotly-plot'), {xval: 6})")
    assert HOSTILE.replace(" ", "") in tab.text_content("#history .hovertext").replace(" ", "")
    assert tab.locator("#history :is(img, .hovertext a)").count() == 0
    assert tab.locator(".summary tbody tr").count() == 2
    assert tab.locator("#ratios .point").count() == 1
