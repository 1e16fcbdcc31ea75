// The charts that Plotly draws. Each function draws the cases that it is given into one element.
"use strict";

const charts = (() => {
  // Beyond the style sheet's colours the symbol changes. Each has a character for the legend, filled and hollow.
  const SYMBOLS = [["circle", "●", "○"], ["diamond", "◆", "◇"], ["square", "■", "□"], ["triangle-up", "▲", "△"], ["triangle-down", "▼", "▽"]];
  const STEP_COLOURS = { "▲": "--bad", "▼": "--good", "◆": "--warning" };
  // About what a chart's axes, labels and margins take of its width and its height.
  const BESIDE_PIXELS = 80;
  const BELOW_PIXELS = 70;
  // The share of a chart's height at the bottom in which the cases without a figure are marked.
  const GAP_SHARE = 0.14;
  // A quality axis spans at least this, so that rounding errors do not look like a loss.
  const LEAST_LOSS = 1e-4;
  // Dragging zooms only where it cannot be meant to scroll the page.
  const isTouch = () => isNarrow() || matchMedia("(any-pointer: coarse)").matches;

  // Plotly reads a subset of HTML, links included, in every piece of text, and fills in %{...}.
  const text = (name) => name.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
  // Plotly never wraps a hover, and a phone has room for about 40 characters.
  const wrapped = (words) => words.match(/\S.{0,38}(?=\s|$)|\S{40}/gu) ?? [];
  const lines = (...parts) => parts.flatMap(wrapped).map(text).join("<br>");
  const ink = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const colour = (index) => ink(colourOf(index));
  const symbol = (index) => SYMBOLS[Math.floor(index / COLOUR_COUNT) % SYMBOLS.length];
  const marker = (index, cases, size) => ({
    size,
    color: colour(index),
    line: { width: cases.map((each) => (each.lossy ? 2 : 0)) },
    symbol: cases.map((each) => symbol(index)[0] + (each.lossy ? "-open" : "")),
  });
  const hover = (each, figure) =>
    lines(each.name, each.contender, `${figure.text} ${figure.spread ?? figure.interval ?? ""}`, ...new Set([...caveats(each), each.quality?.text ?? ""]));
  const errors = (figures, index) => ({
    array: figures.map((figure) => (figure?.high == null ? null : figure.high - figure.value)),
    arrayminus: figures.map((figure) => (figure?.low == null ? null : figure.value - figure.low)),
    color: colour(index),
    thickness: 1.5,
    width: 3,
  });

  // Plotly's own legend cannot wrap a name, and covers the chart where there are many.
  // `entries` are {name, index, points: [{each, figure, x}], more}. A caveat that only some points have says which.
  function legend(plot, entries, hasBars = false) {
    plot.before(element("ul", { className: "legend" }, ...entries.map(({ name, index, points, more = "" }) => {
      // Along a curve the quality differs from point to point.
      const varies = new Set(points.map(({ each }) => each.lossy)).size > 1;
      const found = points.flatMap(({ each, figure, x }) =>
        caveats(each, hasBars && figure).map((words) => ({ x, words: varies && words === each.lossy ? "lossy" : words })));
      const badges = grouped(found, ({ words }) => words).map((own) => {
        const where = own[0].x == null ? `in ${own.length} of ${points.length}` : `at ${own.map(({ x }) => x).join(", ")}`;
        return badge(own.length < points.length ? `${own[0].words} ${where}` : own[0].words);
      });
      const isHollow = points.length > 0 && points.every(({ each }) => each.lossy);
      const sample = coloured(element("b", {}, symbol(index)[isHollow ? 2 : 1]), index);
      return element("li", {}, sample, ` ${name}`, ...badges.flatMap((each) => [" ", each]), more && element("small", {}, ` ${more}`));
    })));
  }

  // Nor can an axis's title wrap, so one that the user named stands under the chart.
  const titleBelow = (plot, title) => plot.after(element("div", { className: "xtitle" }, title));

  function axis(title, more = {}) {
    const line = ink("--line");
    return { title: title ? { text: text(title), standoff: 8 } : {}, gridcolor: line, linecolor: line, zeroline: false, automargin: true, fixedrange: isTouch(), ...more };
  }

  function logAxis(title, scale, hasGaps = false) {
    const [low, high] = [scale.low, scale.high].map(Math.log10);
    const range = [hasGaps ? low - (high - low) * GAP_SHARE : low, high];
    return axis(title, { type: "log", range, tickvals: scale.ticks, ticktext: scale.ticks.map(scale.label) });
  }

  const across = (plot, figures, format) => scales.logarithmic(figures, format, plot.clientWidth - BESIDE_PIXELS);
  const upright = (height, figures, format) => scales.logarithmic(figures, format, (height - BELOW_PIXELS) * (1 - GAP_SHARE), true);

  // Ticks for as many of the points, {x, label}, as have room. `share` says how far along the axis an x lies.
  function labelled(plot, points, share) {
    const kept = scales.thinned(points, ({ x }) => share(x) * (plot.clientWidth - BESIDE_PIXELS), ({ label }) => scales.textRoom(label));
    return { tickvals: kept.map(({ x }) => x), ticktext: kept.map(({ label }) => text(label)), tickangle: 0, ticks: "outside" };
  }

  // Along the bottom, where a mark cannot be taken for a short time.
  const GAP_AXIS = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };
  const gapTrace = (points, colours, hovertext) => ({
    name: "gaps",
    mode: "markers",
    yaxis: "y2",
    x: points.map(({ x }) => x),
    y: points.map(() => 0.04),
    marker: { size: 9, symbol: points.map(({ each }) => (each.failed ? "x" : "line-ew-open")), color: colours, line: { width: points.map(({ each }) => (each.failed ? 0 : 2)) } },
    cliponaxis: false,
    hovertext,
  });

  function draw(plot, traces, layout) {
    plot.style.height = `${layout.height}px`;
    Plotly.newPlot(plot, traces.map((trace) => ({ hoverinfo: "text", ...trace })), {
      font: { family: getComputedStyle(plot).fontFamily, size: 12, color: ink("--ink") },
      paper_bgcolor: ink("--card"),
      plot_bgcolor: ink("--card"),
      modebar: { bgcolor: ink("--card"), color: ink("--soft"), activecolor: ink("--accent") },
      margin: { t: 12, r: 28, b: 40, l: 16 },
      showlegend: false,
      hovermode: "closest",
      dragmode: isTouch() ? false : "zoom",
      ...layout,
    }, { displaylogo: false, displayModeBar: isTouch() ? false : "hover", modeBarButtons: [["resetScale2d"]] });
  }

  // One line of a history. Its `points` have their case as `each`.
  function history(plot, title, all) {
    const height = 320;
    const points = all.map((point, x) => ({ ...point, x }));
    const about = ({ label, subject, time, spread, ratio, interval, mark, each }) =>
      lines(label, subject, `${time} ${spread}`, `${ratio} ${interval}`, mark, each.lossy);
    const size = Math.max(3, Math.min(8, plot.clientWidth / points.length / 2));
    const timed = (own, index, mode) => ({
      mode,
      x: own.map(({ x }) => x),
      y: own.map(({ drawn }) => drawn?.value ?? null),
      error_y: { ...errors(own.map(({ drawn }) => drawn), index), thickness: 1, width: 0 },
      marker: { size, color: colour(index), symbol: own.map(({ ratio, each }) => (ratio === "anchor" ? "square" : "circle") + (each.lossy ? "-open" : "")) },
      line: { color: colour(index), width: 1.5 },
      hovertext: own.map(about),
    });
    const gaps = points.filter(({ drawn }) => !drawn);
    const steps = points.filter(({ mark }) => mark);
    const stepInk = ({ mark }) => ink(STEP_COLOURS[mark[0]]);
    const anchor = points.find(({ ratio }) => ratio === "anchor")?.drawn;
    const scale = upright(height, points.flatMap(({ drawn }) => drawn ?? []), "time");
    titleBelow(plot, title);
    draw(plot, [
      timed(points.filter(({ beside }) => !beside), 0, "lines+markers"),
      timed(points.filter(({ beside }) => beside), 1, "markers"),
      gapTrace(gaps, gaps.map(({ each }) => ink(each.failed ? "--bad" : "--soft")), gaps.map(about)),
    ], {
      height,
      hovermode: "x",
      margin: { t: 40, r: 28, b: 24, l: 16 },
      shapes: [
        ...steps.map((point) => ({ type: "line", yref: "paper", x0: point.x - 0.5, x1: point.x - 0.5, y0: 0, y1: 1, layer: "below", line: { color: stepInk(point), width: 1, dash: "dot" } })),
        ...(anchor ? [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: anchor.value, y1: anchor.value, layer: "below", line: { color: ink("--soft"), width: 1, dash: "dash" } }] : []),
      ],
      annotations: steps.map((point, i) => ({
        x: point.x - 0.5, yref: "paper", y: 1, yanchor: "bottom", yshift: 16 * (i % 2), showarrow: false, text: text(point.mark), font: { color: stepInk(point) },
      })),
      // Steps are labelled first, then the ends, and then whatever has room.
      xaxis: axis("", {
        ...labelled(plot, [...steps, points[0], points.at(-1), ...points], (x) => x / (points.length + 0.6)),
        range: [-0.8, points.length - 0.2],
        showgrid: false,
      }),
      yaxis: { ...logAxis("", scale, true), visible: Boolean(anchor) },
      yaxis2: GAP_AXIS,
    });
  }

  // `series` are {name, index, points: [{x, each, figure, isGap}]}. A line breaks at a point without a figure.
  function curve(plot, title, series, unit, hasBars) {
    const height = 270;
    const traces = series.map(({ name, index, points }) => ({
      name: text(name),
      mode: "lines+markers",
      marker: marker(index, points.map(({ each }) => each), 7),
      line: { color: colour(index), width: 1.5 },
      x: points.map(({ x }) => x),
      y: points.map(({ figure }) => figure?.value ?? null),
      error_y: errors(points.map(({ figure }) => figure), index),
      hovertext: points.map(({ each, figure }) => (figure ? hover(each, figure) : "")),
    }));
    const all = series.flatMap(({ points, index }) => points.map((point) => ({ ...point, index })));
    const gaps = all.filter(({ isGap }) => isGap);
    const sizes = [...new Set(all.map(({ x }) => x))].sort((a, b) => a - b);
    const isLog = sizes[0] > 0;
    const along = (x) => (isLog ? Math.log10(x) : x);
    const padding = (along(sizes.at(-1)) - along(sizes[0])) * 0.06;
    const [from, to] = [along(sizes[0]) - padding, along(sizes.at(-1)) + padding];
    const ticks = [sizes[0], sizes.at(-1), ...sizes].map((x) => ({ x, label: String(x) }));
    legend(plot, series.map((each) => ({ ...each, points: each.points.filter(({ figure }) => figure) })), hasBars);
    titleBelow(plot, title);
    draw(plot, [...traces, gapTrace(gaps, gaps.map(({ index }) => colour(index)), gaps.map(({ each }) => lines(each.name, each.contender, each.status)))], {
      height,
      margin: { t: 12, r: 28, b: 24, l: 16 },
      xaxis: axis("", { type: isLog ? "log" : "linear", range: [from, to], ...labelled(plot, ticks, (x) => (along(x) - from) / (to - from)) }),
      yaxis: logAxis(unit ?? "", upright(height, all.flatMap(({ figure }) => figure ?? []), unit ? "rate" : "time"), gaps.length > 0),
      yaxis2: GAP_AXIS,
    });
  }

  // The line of a limit that the `owners` share. Neighbours have their labels at opposite ends.
  function budgetLine(plot, owners, place) {
    const { limit } = owners[0].quality;
    const named = `budget ${limit} for ${owners.map((each) => each.contender).join(", ")}`;
    const fits = scales.textRoom(named) <= plot.clientWidth - BESIDE_PIXELS;
    return {
      type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, layer: "below",
      line: { color: owners.length > 1 ? ink("--soft") : colour(owners[0].index), width: 1.5, dash: "dash" },
      label: {
        text: text(fits ? named : `budget ${limit} for ${counted(owners.length, "contender")}`),
        textposition: place % 2 ? "start" : "end", yanchor: "top", font: { color: ink("--soft") },
      },
    };
  }

  // One workload's cases. `budgeted` are those with a limit on `by`, whether drawn or not.
  function quality(plot, cases, by, budgeted, hasBars) {
    const limits = grouped(budgeted, (each) => each.quality.limit).sort((a, b) => b[0].quality.limit - a[0].quality.limit);
    const [title, exact] = by === "kl" ? ["KL divergence", 0] : ["cosine", 1];
    const traces = cases.map((each) => ({
      mode: "markers",
      marker: marker(each.index, [each], 10),
      x: [each.time.value],
      y: [each[by]?.value ?? exact],
      error_x: errors([each.time], each.index),
      hovertext: [hover(each, each.time)],
    }));
    const worst = Math[exact ? "min" : "max"](exact ? 1 - LEAST_LOSS : LEAST_LOSS, ...budgeted.map((each) => each.quality.limit), ...traces.map((trace) => trace.y[0]));
    const margin = (exact - worst) / 8;
    const more = (each) => `${budgeted.includes(each) ? `budget ${each.quality.limit} · ` : ""}${each.time.text} ${each.time.spread}`;
    legend(plot, cases.map((each) => ({ name: each.contender, index: each.index, points: [{ each, figure: each.time }], more: more(each) })), hasBars);
    draw(plot, traces, {
      height: 300,
      shapes: limits.map((owners, place) => budgetLine(plot, owners, place)),
      xaxis: logAxis(timeTitle(cases), across(plot, cases.map((each) => each.time), "time")),
      yaxis: axis(title, { range: [worst - margin, exact + margin], exponentformat: "none" }),
    });
  }

  // Where the names have no room on the axis, it has numbers and the legend has the names. Along a range, some are left out.
  function samples(plot, cases, sampleScale, isRange) {
    const height = 300;
    const room = (plot.clientWidth - BESIDE_PIXELS) / cases.length;
    const fit = isRange || cases.every((each) => scales.textRoom(each.contender) <= room);
    const traces = cases.map((each, place) => ({
      type: "box",
      name: text(each.contender),
      x: each.samples.flatMap((process, i) => process.map(() => place + ((i + 0.5) / each.samples.length - 0.5) * 0.8)),
      y: each.samples.flat().map((sample) => (sample / sampleScale) * each.time.value),
      width: Math.min(0.2, 0.6 / each.samples.length),
      boxpoints: "all",
      pointpos: 0,
      jitter: 0.6,
      marker: { size: 3, opacity: 0.6, color: each.ranked ? colour(each.index) : ink("--soft") },
      line: { width: 1 },
      hoverinfo: isRange ? "y+name" : "y",
    }));
    if (!fit) legend(plot, cases.map((each, place) => ({ name: `${place + 1}: ${each.contender}`, index: each.index % COLOUR_COUNT, points: [{ each }] })));
    const ticks = cases.map((each, x) => ({ x, label: fit ? each.contender : String(x + 1) }));
    const values = traces.flatMap((trace) => trace.y.map((value) => ({ value })));
    draw(plot, traces, {
      height,
      xaxis: axis("", { ...labelled(plot, ticks, (x) => x / cases.length), range: [-0.5, cases.length - 0.5], showgrid: false }),
      yaxis: { ...logAxis(timeTitle(cases), upright(height, values, "time")), hoverformat: ".4~s" },
    });
  }

  function roofline(plot, cases) {
    const height = 380;
    const { peak, bandwidth } = cases[0].roof;
    const contenders = grouped(cases, (each) => each.contender);
    const traces = contenders.map((own) => ({
      mode: "markers",
      marker: { ...marker(own[0].index, own, 8), opacity: 0.8 },
      x: own.map(({ work }) => work.flops / work.bytes),
      y: own.map(({ work, time }) => work.flops / time.value),
      hovertext: own.map((each) => `${hover(each, each.time)}<br>${lines(`${each.bound.text} of its ${each.bound.spread} bound`)}`),
    }));
    const ridge = peak / bandwidth;
    const xs = [ridge, ...traces.flatMap((trace) => trace.x).filter((x) => x > 0)];
    const corners = [scales.least(xs) / 2, ridge, scales.most(xs) * 2];
    traces.unshift({ mode: "lines", line: { color: ink("--soft"), width: 2 }, x: corners, y: corners.map((x) => Math.min(peak, x * bandwidth)), hoverinfo: "skip" });
    const figures = (values) => values.map((value) => ({ value }));
    legend(plot, contenders.map((own) => ({ name: own[0].contender, index: own[0].index, points: own.map((each) => ({ each })) })));
    draw(plot, traces, {
      height,
      xaxis: logAxis("FLOP per byte", across(plot, figures(corners), "plain")),
      yaxis: logAxis("FLOP/s", upright(height, figures(traces.flatMap((trace) => trace.y)), "rate")),
    });
  }

  return { history, curve, quality, samples, roofline };
})();
