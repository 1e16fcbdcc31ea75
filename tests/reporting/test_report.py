import json
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from mlbench.core.plan import Comparison
from mlbench.reporting import overview, page
from mlbench.reporting.sections import arrange
from mlbench.results.archive import Archive, load
from mlbench.results.bisection import Bisection, Line, Pair, Search
from tests.reporting import browser
from tests.reporting.simulate import (
    archive,
    changed,
    comparison,
    crowded,
    decoding,
    eventful,
    failed,
    history,
    lossy,
    quantised,
    record,
    save,
    with_latency,
)

HOSTILE = '</script><img src="x" onerror="window.hacked=1"><a href="#x">%{x}</a> {{ 7*7 }}'
PATIENCE_MS = 120_000
OLD = Path(__file__).parents[1] / "archives" / "format1"
WIDE, PHONE = 1300, 390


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

    def open_report(records, width=WIDE, scheme="light", bisection=None, **more):
        source = records if isinstance(records, Archive) else archive(records, **more)
        path.write_text(page.render(source, bisection), encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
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


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_inner_texts()]


def filtered(tab, terms):
    """The workloads and contenders that are left in Cases."""
    tab.fill("#filter", terms)
    kept = "terms => new URLSearchParams(location.hash.slice(1)).get('filter') == terms"
    tab.wait_for_function(kept, arg=terms)
    return list(zip(column(tab, 1), column(tab, 2), strict=True))


def places(tab, selector):
    """Where points lie on a chart of rows, by the labels of its outer ticks, and to a pixel or so."""
    section = selector.split()[0]
    left = """all => all.map((each) => {
        const { left, width } = each.getBoundingClientRect();
        return each.matches('.interval') ? left : left + width / 2;
    })"""
    ticks = tab.locator(f"{section} .axis:last-child .tick")
    (low, *_, high), (start, *_, end) = ticks.all_text_contents(), ticks.evaluate_all(left)
    low, high = (float(label.split()[0].rstrip("×")) for label in (low, high))
    return [
        low * (high / low) ** ((x - start) / (end - start)) for x in tab.locator(selector).evaluate_all(left)
    ]


def test_the_page_draws_sorts_and_filters(opened):
    records = eventful()
    tab = opened(records)
    for chart in "ratios", "scaling", "roofline", "samples":
        assert tab.locator(f"#{chart} .point").count() > 0
    assert not tab.is_visible("#quality")
    ratios = [r.ratio for r in records if r.ratio and r.ranked]
    assert places(tab, "#ratios .point") == pytest.approx([each.value for each in ratios], rel=2e-3)
    assert places(tab, "#ratios .interval") == pytest.approx([each.low for each in ratios], rel=2e-3)
    assert "It took over 600 s." in tab.inner_text("#failures")
    assert "Simulated CPU" in tab.inner_text("#environment")

    tab.click("#cases th >> text=Time")
    assert column(tab, 4)[0].startswith("★ 42.5 µs")
    assert column(tab, 3)[-4:] == ["mismatch", "unrankednote", "timeout", "unsupported"]
    tab.fill("#filter", "depthwise jax")
    tab.wait_for_selector("#cases .pager >> text=1–3 of 3")
    assert column(tab, 2) == ["jax"] * 3
    assert tab.locator("#ratios .point").count() == 3
    tab.click("#cases tbody tr:last-child")
    assert "batch_size=64" in tab.inner_text("#samples h2")


def test_the_page_has_the_percentiles_that_are_known(opened):
    many, few = comparison(np.random.default_rng(0), "conv", {"tf": 2e-3, "jax": 1e-3})
    tab = opened([with_latency(many, [[2e-3] * 192 + [0.02] * 8] * 5), with_latency(few, [[1e-3] * 20] * 5)])
    assert tab.locator("#cases th").all_text_contents()[5:9] == ["p50", "p90", "p99", "Slowest call"]
    assert column(tab, 8) == ["20.00 ms(20.00–20.00)", "–"]
    assert column(tab, 9) == ["20.0 msof 1,000", "1.00 msof 100"]
    assert texts(tab, "#latency .figures") == [
        "p50 2.000 ms (2.000–2.000) p99 20.00 ms (20.00–20.00)",
        "p50 1.000 ms (1.000–1.000) no p99",
    ]
    assert places(tab, "#latency .point") == pytest.approx([2, 20, 1], rel=2e-3)
    assert "Latency" in texts(tab, "nav a")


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
    assert "tag=<b>a</b>" in tab.inner_text("#ratios-what")
    assert texts(tab, "#ratios .name") == [f"tag={HOSTILE} 1 note"] * 2
    assert HOSTILE in tab.text_content("#scaling .xtitle")
    assert texts(tab, "#profiles td")[0] == HOSTILE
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
        tab.locator("#cases tbody tr:nth-child(10) td > span").all_text_contents()
    )
    assert "lossy" in tab.inner_text("[data-contender='onnxruntime int8']")
    assert "lossy" not in tab.inner_text("[data-contender=onnxruntime]")
    assert tab.locator("#cases .fastest").count() == 0
    assert texts(tab, "#ratios .row:has(.hollow) .name") == [
        "onnxruntime int8 lossy cos 0.981",
        "openvino int8 lossy cos 0.9996",
        "onnxruntime int8 lossy cos 0.991",
    ]


def test_a_language_model_is_drawn_in_tokens_a_second_and_by_its_divergence(opened):
    records = [
        changed(r, settings={"phase": "decode"}, metrics={"bytes_per_step": 12e9 * r.seconds.median})
        for r in decoding()
    ]
    records[0] = changed(records[0], notes={"backend_1": "It pads."})
    tab = opened(records)
    rates = [each.items_per_second for each in records]
    assert places(tab, "#tokens .point") == pytest.approx(rates, rel=2e-3)
    assert places(tab, "#tokens .interval") == pytest.approx([1 / r.seconds.high for r in records], rel=2e-3)
    assert texts(tab, "#tokens h3")[0] == "chat prompt_tokens=64 (decode)"
    assert texts(tab, "#tokens .figures")[0] == "48.4 tokens/s (48.1–48.7) 20.65 ms a step 12.0 GB/s"
    assert "KL 0.23" in tab.inner_text("[data-contender=int4]")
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
    assert "per batch" not in " ".join(texts(tab, "#quality, #scaling, #samples")).lower()
    assert tab.text_content("#samples .ytitle") == tab.text_content("#quality .xtitle") == "time per step"
    assert texts(tab, "#samples pre")[0] == "backend: It pads."
    assert texts(tab, "#cases [data-label=Check]")[1] == "lossy"
    assert "lossy = " in tab.inner_text("#cases .footnote")


def test_a_budget_says_whose_it_is_and_full_precision_alone_has_no_quality_to_show(opened):
    def chat(experiment, contenders):
        fields = {"kind": "llm", "quality": {"kl": 1e-11}, "experiment": experiment}
        lineup = [({"backend": "torch", **each}, 1) for each in contenders]
        return comparison(np.random.default_rng(0), experiment, lineup, **fields)

    exact, int8, int4 = chat("a", [{"quantize": each} for each in ("none", "int8", "int4")])
    records = [exact, lossy(int8, 1, {"kl": 0.25}, kl=0.005), lossy(int4, 1, {"kl": 1}, kl=0.24)]
    records += chat("b", [{"threads": 1}, {"threads": 2}])
    records += chat("c", [{"dtype": "float32"}, {"dtype": "bfloat16"}])
    tab = opened(records)
    plot = "document.querySelector('#quality .js-plotly-plot')"
    _, *colours = tab.evaluate(f"{plot}.data.map(t => t.marker.color)")
    assert tab.evaluate(f"{plot}.layout.shapes.map(s => [s.y0, s.label.text, s.line.color])") == [
        [1, "budget 1 for int4", colours[1]],
        [0.25, "budget 0.25 for int8", colours[0]],
    ]
    assert "int4 lossy KL 0.24 budget 1 " in texts(tab, "#quality .legend li")[2]
    for group, shown in (2, False), (3, True):
        tab.select_option("#section", index=group - 1)
        assert tab.is_visible("#quality") == ("Worst quality" in tab.inner_text(f"#summary-{group}")) == shown


def test_the_quality_chart_keeps_text_as_text_and_takes_nothing_unchecked_for_exact(opened):
    lineup = [({"backend": "tf", "tag": f"{i}{HOSTILE}"}, 1e-3) for i in range(3)]
    drawn, scored, unchecked = comparison(
        np.random.default_rng(0), HOSTILE, lineup, items_unit=HOSTILE, items_per_second=1
    )
    scored = lossy(scored, None, {"metric": HOSTILE}, metric=1)
    tab = opened([lossy(drawn, 0.99, {"cosine": 0.9}), scored, changed(unchecked, check={})])
    (named,) = texts(tab, "#quality .legend li")
    assert named.startswith(f"○ tag=0{HOSTILE} lossy cos 0.990")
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
    tab.click("#history summary")
    tab.wait_for_selector("#history .row")
    assert HOSTILE in texts(tab, "#history .name")[6]
    assert texts(tab, "#history .figures")[3] == "unavailable"


def test_a_bisection_opens_with_its_own_verdicts_and_intervals(opened):
    old, new = history(np.random.default_rng(0), [1, 2], experiment="confirmation")
    step = Pair(1, 2, old, new, "slower", 2.0, 1.5, 2.5)
    search = Search(step, [step], [Pair(0, 1, old, new, None, 1.0, 0.9, 1.1)])
    line = Line(Comparison.model_construct(benchmark="conv"), (None,) * 3, "rev", ("a", "b", HOSTILE), "conv")
    earlier = history(np.random.default_rng(1), [1, 1], experiment="search")
    tab = opened([*earlier, old, new], bisection=Bisection([(line, search)], 0.05))
    assert (tab.inner_text("h1"), texts(tab, "nav a")[0]) == ("Bisection of conv", "Bisection")
    assert texts(tab, "#conclusion .name") == ["a to b", f"b to {HOSTILE}"]
    assert places(tab, "#conclusion .interval") == pytest.approx([0.9, 1.5], rel=2e-3)
    assert "Change number 1" in tab.inner_text("#conclusion")
    assert tab.input_value("#section").startswith("confirmation") and not tab.is_visible("#history")


def test_tuning_opens_with_its_winner_and_says_that_it_is_lossy(opened, tmp_path):
    records = quantised()[:6]
    baseline, exact, winner = (records[place] for place in (0, 4, 5))
    answer = {
        "benchmark": "minilm",
        "axes": {},
        "winner": winner.contender,
        "seconds": winner.seconds.median,
        "baseline": baseline.contender,
        "full_precision": {"contender": exact.contender, "seconds": exact.seconds.median},
    } | {"ties": [], "not_tried": [], "notes": {}, "problem": None, "preset": "tuned.yaml"}
    unanswered = answer | {"benchmark": "resnet50", "seconds": None, "problem": "the budget is too small"}
    folder = Path(save(tmp_path / "tuned", records))
    (folder / "tune.json").write_text(json.dumps({"workloads": [answer, unanswered]}))
    tab = opened(load(folder))
    won, none = texts(tab, "#conclusion .answer")
    assert (
        won.startswith("Winner: openvino int8, at 19.04 ms") and "0.37× (0.36–0.38) the time of torch" in won
    )
    assert none == "No winner: the budget is too small."
    assert "lossy cos 0.9996" in tab.inner_text("#conclusion .problem")
    assert "in full precision is openvino, at 32.8 ms" in tab.inner_text("#conclusion")
    (folder / "tune.json").write_text('{"workloads": [{}]}')
    assert "<h1>sweep</h1>" in page.render(load(folder))


@pytest.mark.parametrize("name", ["conv_sweep", "own_code.mlbench.zip"])
def test_an_old_archive_has_every_case(opened, name):
    source = load(OLD / name)
    tab = opened(source)
    filtered(tab, "*")
    assert f"{len(source.records)} of {len(source.records)} cases" in tab.inner_text("#matches")
    assert tab.locator("#ratios .point").count() > 0


def test_on_a_phone_nothing_is_cut_and_a_swipe_scrolls(opened):
    tab = opened(crowded(), PHONE)
    cut = """[...document.querySelectorAll('main :is(td, th, h3, li, .name, .figures, .tick, text)')]
        .filter((each) => {
            const { width, left, right } = each.getBoundingClientRect();
            return width && (left < 0 || right > innerWidth || each.textContent.includes('…'));
        }).map((each) => each.textContent)"""
    assert tab.evaluate(cut) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE
    assert tab.locator("#ratios .track").last.bounding_box()["width"] > 300
    card = texts(tab, "#cases tbody tr")[1]
    assert all(
        part in card for part in ("embeddings size=16", "torch mode=reduce-overhead", "145 µs", "0.89×")
    )

    chart = tab.locator("#scaling .js-plotly-plot")
    chart.scroll_into_view_if_needed()
    box, before = chart.bounding_box(), tab.evaluate("scrollY")
    session = tab.context.new_cdp_session(tab)
    for kind, moved in ("touchStart", 0), ("touchMove", 40), ("touchMove", 100):
        finger = {"x": box["x"] + 200, "y": box["y"] + 150 - moved}
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    session.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    session.detach()
    tab.wait_for_function("before => scrollY > before + 50", arg=before)


def test_the_filter_takes_whole_terms_searches_reasons_and_all_groups_and_survives_a_reload(opened):
    rng = np.random.default_rng(0)
    records = [
        each
        for axes in ({"size": 16}, {"size": 160}, {"size": 16.5}, {"size": "16-bit"}, {"batch_size": 16})
        for each in comparison(rng, "conv3x3", {"tf": 1, "jax": 2}, axes=axes)
    ]
    records[2] = failed(records[2], "mismatch", "It differs from jax (c++).")
    records.append(failed(record("lstm", "torch", experiment="second"), "error", "cuDNN is missing."))
    tab = opened(records)
    assert filtered(tab, "size=16") == [("conv3x3 size=16", "tf"), ("conv3x3 size=16", "jax")]
    assert not tab.is_visible("#failures") and "whatever the filter" in tab.inner_text("#summary-1")
    assert [contender for _, contender in filtered(tab, "jax")] == ["jax"] * 5
    assert len(filtered(tab, "conv* backend=tf")) == 5
    assert filtered(tab, "conv") == [] and "conv*" in tab.inner_text("#matches")
    assert filtered(tab, "(c++)") == [("conv3x3 size=160", "tf")]
    filtered(tab, "dtype=float32")
    assert "1 in 1 other group" in tab.inner_text("#matches")
    assert filtered(tab, "cudnn") == [("lstm", "torch")]
    tab.click("nav >> text=Failures")
    tab.reload()
    assert (tab.input_value("#filter"), column(tab, 1)) == ("cudnn", ["lstm"])
    assert texts(tab, "#failures pre") == ["cuDNN is missing."]


def test_the_summary_gives_the_mean_with_its_own_interval(opened):
    baseline, rival = comparison(np.random.default_rng(0), "conv", {"tf": 1, "jax": 0.57})
    ratio = {"baseline": baseline.id, "value": 0.57, "low": 0.01, "high": 33}
    tab = opened([baseline, changed(rival, ratio=ratio)])
    assert texts(tab, "[data-contender=jax] .mean") == ["0.57× (0.01–33.00)"]
    assert tab.inner_text("[data-contender=jax]").count("0.57") == 1


def test_a_workload_whose_baseline_failed_stays_in_ratios_and_a_failed_size_is_a_gap_in_scaling(opened):
    tab = opened(crowded())
    last = texts(tab, "#ratios .group:has-text('size=1000') .row")
    assert last[:2] == ["torch mode=default crash", "torch mode=reduce-overhead no ratio 48 ms ±11%"]
    assert "no usable time in 1 workload" in tab.inner_text("#ratios-missing")

    _, broken, *_, gaps = tab.evaluate("document.querySelector('#scaling .js-plotly-plot').data")
    assert [y is None for y in broken["y"]] == [False, True, False] and sorted(gaps["x"]) == [160, 1000]
    assert "× torch mode=reduce-overhead at size=160: oom" in texts(tab, "#scaling figure p")
    assert tab.locator("#scaling .js-line").count() == 8 + 2


def test_scaling_has_ticks_at_the_measured_sizes_and_none_overlap(opened):
    sizes = [3 * 2**power for power in range(14)]
    tab = opened([record("a", "tf", [[1e-3 * n**0.19]], axes={"n": n, "seed": 0}) for n in sizes], PHONE)
    labels = {int(label) for label in tab.locator("#scaling .xtick text").all_text_contents() if label}
    assert {sizes[0], sizes[-1]} < labels <= set(sizes)
    for axis, start, end in ("x", "left", "right"), ("y", "top", "bottom"):
        boxes = tab.locator(f"#scaling .{axis}tick text").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect())"
        )
        spans = sorted((box[start], box[end]) for box in boxes if box["width"])
        assert len(spans) >= 3 and all(a[1] < b[0] for a, b in pairwise(spans))


def test_with_one_process_no_caption_promises_an_interval(opened):
    rng = np.random.default_rng(0)
    rows = [comparison(rng, "a", {"tf": n, "jax": 2}, processes=1, axes={"n": n}) for n in (1, 2)]
    tab = opened([each for row in rows for each in row])
    assert "95%" not in tab.inner_text("main") and "★" not in tab.inner_text("main")
    for section in ".summary", "#ratios", "#scaling", "#cases":
        assert "no interval" in tab.inner_text(section)


def test_a_point_without_an_interval_does_not_pass_for_a_precise_one(opened):
    rng = np.random.default_rng(0)
    rows = [comparison(rng, f"by{n}", {"tf": 1, "jax": 2}, processes=n) for n in (5, 1)]
    # As in the search of `tune`, the contender's time has an interval and its ratio has none.
    rows.append([changed(r, benchmark="search", workload="search") for r in (rows[1][0], rows[0][1])])
    rows[2][1] = changed(rows[2][1], id="rival", ratio={"baseline": "base", "value": 2})
    rows[2][0] = changed(rows[2][0], id="base")
    tab = opened([each for row in rows for each in row])
    assert texts(tab, "#ratios .name") == ["jax", "jax no interval", "jax no interval"]
    assert tab.locator(".hollow").count() == 0 and "95%" in tab.inner_text("#ratios")
    filtered(tab, "search")
    assert "95%" not in tab.inner_text("#ratios") and "no intervals" in tab.inner_text("#ratios")


def test_one_unchecked_point_is_named_and_long_names_keep_their_numbers_whole(opened):
    axis = "number_of_rows_in_the_very_long_intermediate_activation_matrix_before_projection"
    records = [record("a", "tf", [[1e-3]], axes={axis: n}) for n in (16, 64, 10**15)]
    records[1] = changed(records[1], check={})
    tab = opened(records, PHONE)
    assert texts(tab, "[data-label='Ran correctly']") == ["2 of 3 1 unchecked"]
    assert texts(tab, "#scaling .legend li") == ["● tf unchecked at 64"]
    title = tab.locator("#scaling .xtitle")
    assert title.inner_text() == axis and title.evaluate("each => each.scrollWidth") < PHONE
    # At some width, a line would end inside the number.
    lines = """each => Array.from({ length: 40 }, (_, i) => {
        each.style.width = `${200 + 4 * i}px`;
        const range = new Range();
        const last = [...each.childNodes].findLast((node) => node.data?.includes('=1000'));
        range.setStart(last, last.data.indexOf('='));
        range.setEnd(last, last.length);
        return range.getClientRects().length;
    })"""
    assert set(tab.locator("#ratios h3").last.evaluate(lines)) == {1}


def test_profiles_have_shares_and_a_total_and_follow_the_chosen_case(opened):
    records = comparison(np.random.default_rng(0), "conv", {"tf": 1, "jax": 2, "numpy": 3})
    for place, operators in enumerate([{"Conv2D": 3e-3, "Relu": 1e-3}, {f"op{i}": 1e-3 for i in range(25)}]):
        records[place] = changed(records[place], profile={"trace": "t", "steps": 3, "operators": operators})
    tab = opened(records)
    assert texts(tab, "#profiles tr") == ["Conv2D 3.00 ms 75%", "Relu 1.00 ms 25%", "Total 4.00 ms 100%"]
    tab.click("#cases tbody tr:nth-child(2)")
    assert texts(tab, "#profiles tr")[-2:] == ["5 others 5.00 ms 20%", "Total 25.0 ms 100%"]
    tab.click("#cases tbody tr:nth-child(3)")
    assert texts(tab, "#profiles tr") == [] and "numpy has no profile" in tab.inner_text("#profiles-caption")
    tab.select_option("#profiles select", "conv on tf")
    assert texts(tab, "#cases .chosen td")[1] == "tf" and len(texts(tab, "#profiles tr")) == 3


def test_text_has_enough_contrast_in_both_schemes_and_the_charts_follow(opened):
    tab = opened(eventful(), scheme="dark")
    # WCAG's ratio, between each element's text and the nearest background that is filled.
    contrasts = """() => {
        const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
            .map((each) => ((each / 255 + 0.055) / 1.055) ** 2.4)
            .reduce((sum, each, i) => sum + each * [0.2126, 0.7152, 0.0722][i], 0.05);
        const behind = (each) => {
            const colour = getComputedStyle(each).backgroundColor;
            return colour == 'rgba(0, 0, 0, 0)' ? behind(each.parentElement) : colour;
        };
        const all = [...document.querySelectorAll('body :is(p, a, td, th, small, span, h3, li, text)')];
        const ratios = all.map((each) =>
            light(getComputedStyle(each)[each.matches('text') ? 'fill' : 'color']) / light(behind(each)));
        return [light(behind(document.body)), Math.min(...ratios.map((each) => Math.max(each, 1 / each)))];
    }"""
    brightness, least = tab.evaluate(contrasts)
    assert brightness < 0.1 and least >= 4.5
    tab.emulate_media(color_scheme="light")
    tab.wait_for_function("() => document.querySelector('.js-plotly-plot').layout.paper_bgcolor == '#ffffff'")
    brightness, least = tab.evaluate(contrasts)
    assert brightness > 0.9 and least >= 4.5


def test_the_keyboard_keeps_its_place(opened):
    tab = opened([record(f"b{i}", "tf", [[1e-3 * (i + 1)]]) for i in range(41)])
    tab.focus("#cases th >> text=Time")
    for _ in range(2):
        tab.keyboard.press("Enter")
    assert (column(tab, 1)[0], texts(tab, ":focus")) == ("b40", ["Time"])
    tab.locator("#cases tbody tr").nth(1).press("Enter")
    assert texts(tab, ":focus td")[0] == tab.inner_text("#samples-name") == "b39"
    tab.locator("#cases .pager button").last.press("Enter")
    assert (column(tab, 1), texts(tab, ":focus")) == (["b0"], ["›"])


def test_and_1_more_opens_to_name_the_case_with_its_own_figures(opened):
    tab = opened([failed(record(f"b{i}"), "mismatch", f"It is off by {i}.") for i in range(4)])
    assert "b3" not in tab.inner_text("#failures")
    tab.click("#failures >> text=and 1 more")
    tab.wait_for_selector("#failures details li")
    assert texts(tab, "#failures details li") == ["b3 on tf It is off by 3."]


def test_the_command_is_quoted_without_what_may_be_secret():
    command = ["mlbench", "+env.HF_TOKEN=hunter2", "+env.OMP_NUM_THREADS=2"]
    html = page.render(archive([record()], environment={"command": command}))
    assert "hunter2" not in html and "HF_TOKEN=HIDDEN" in html and "OMP_NUM_THREADS=2" in html
