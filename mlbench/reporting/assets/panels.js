// The page's sections. Each function draws one from the view: the group on show and the cases that the filter picks.
"use strict";

const panels = (() => {
  const PAGE = { history: 4, rows: 60, quality: 6, scaling: 6 };
  const MOST_CASES_NAMED = 3;

  const paragraph = (words, className = "") => element("p", { className }, words);
  const workloads = (cases) => grouped(cases, (each) => each.row);

  // Replace the captioned charts of a grid, and return the elements to draw them in.
  function frames(id, captions) {
    const grid = find(`#${id} .charts`);
    grid.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
    const plots = captions.map(() => element("div"));
    grid.replaceChildren(...plots.map((plot, i) => element("figure", {}, element("figcaption", {}, captions[i]), plot)));
    return plots;
  }

  // A case as a row of `rows.draw`. One that has no ranked time keeps its row, with its status. `caveats` explains `figure`.
  function entry(each, marks, texts, figure) {
    const base = { name: each.contender, index: each.index, caveats: caveats(each, figure), lossy: each.lossy, notes: each.notes };
    return each.ranked ? { ...base, marks, texts } : { name: base.name, index: base.index, marks: [], status: each.status };
  }

  const timeOf = (each, soft) => each.time && { ...each.time, soft, text: (each.fastest ? "★ " : "") + each.time.text };

  function drawRows(view, id, groups, format, title, redraw) {
    const size = Math.max(1, Math.floor(PAGE.rows / scales.most(groups.map(({ entries }) => entries.length))));
    rows.draw(find(`#${id} .rows`), paged(view, id, groups, size, redraw), format, title);
  }

  function conclusion({ data }) {
    const found = data.conclusion;
    if (!reveal("conclusion", Boolean(found))) return;
    const body = find("#conclusion div");
    find("#conclusion h2").textContent = found.title;
    body.replaceChildren(found.answer ? paragraph(found.answer, "answer") : "");
    for (const { name, answer, warning, pairs = [], sentences } of found.parts) {
      const chart = element("div", { className: "rows" });
      body.append(element("h3", {}, name), answer ? paragraph(answer, "answer") : "", warning ? paragraph(warning, "problem") : "", chart, ...sentences.map((words) => paragraph(words)));
      const entries = pairs.map((pair) => ({ ...pair, index: pair.step ? 3 : 0, marks: [pair.ratio], texts: [{ text: pair.text }] }));
      if (entries.length) rows.draw(chart, [{ name: "", entries }], "ratio", "above 1× is a slowdown");
    }
    body.append(paragraph(found.caption));
  }

  function history(view) {
    // A bisection's pairs are judged by its own intervals, which those of a history could seem to contradict.
    const lines = view.data.conclusion ? [] : view.section.lines.filter(({ points }) => points.some(({ each }) => view.picked.has(each)));
    if (!reveal("history", lines.length > 0)) return;
    const cases = lines.flatMap(({ points }) => points.map(({ each }) => each));
    const hasBars = captionIntervals("history", lines.flatMap(({ points }) => points.map(({ drawn }) => drawn)));
    find("#history-what").textContent = capitalised(timeTitle(cases));
    const visible = paged(view, "history", lines, PAGE.history, history);
    frames("history", visible.map((line) => line.title)).forEach((plot, i) => {
      const { axis, points, remarks } = visible[i];
      charts.history(plot, axis, points);
      const table = element("div", { className: "rows" });
      const entries = points.map(({ label, subject, ratio, interval, time, spread, mark, drawn, beside, each }) => ({
        name: `${label} ${subject}`,
        index: Number(beside),
        caveats: [each.lossy, hasBars && drawn && ratio !== "anchor" && !hasInterval(drawn) && "no interval"].filter(Boolean),
        lossy: each.lossy,
        marks: [drawn],
        texts: [{ text: ratio, spread: interval }, time && { text: time, spread, soft: true }, mark && { text: mark }],
      }));
      const ontoggle = () => rows.draw(table, [{ name: "", entries }], "time", timeTitle(points.map(({ each }) => each)));
      const details = element("details", { ontoggle }, element("summary", {}, `The figures of all ${points.length} points`), table);
      plot.parentNode.append(...remarks.map((remark) => paragraph(remark.join(" "))), details);
    });
  }

  function ratios(view) {
    const { baseline, cases } = view.section;
    const key = view.ends.some((each) => each.ratio) ? "ratio" : "time";
    if (!reveal("ratios", view.ends.some((each) => each.ranked))) return;
    const found = workloads(view.ends);
    const order = Number(find("#ratios select").value);
    const extreme = (row) => Math.min(Number.MAX_VALUE, ...row.filter((each) => each.ranked && each[key]).map((each) => order * each[key].value));
    if (order) found.sort((a, b) => extreme(a) - extreme(b));
    const timed = new Map(cases.filter((each) => each.contender === baseline && each.ranked).map((each) => [each.row, each]));
    const detail = (each) => (key === "ratio" && each?.time ? `baseline ${timeOf(each).text} ${each.time.spread}${each.lossy && ", lossy"}` : "");
    const without = found.filter((row) => !timed.has(row[0].row)).length;
    const hasBars = captionIntervals("ratios", view.ends.map((each) => each.ranked && each[key]));
    const asRatio = (each) => entry(each, [each.ratio], [each.ratio ?? (!each.uncompared && { text: "no ratio" }), timeOf(each, true)], hasBars && each.ratio);
    const asTime = (each) => entry(each, [each.time], [timeOf(each)], hasBars && each.time);
    // The dashed line stands for the baseline, unless there is more to say about it.
    const hasRow = (each, _, row) => key === "time" || each.contender !== baseline || !each.ranked || each.lossy || row.length === 1;
    const groups = found.map((row) => ({
      name: row[0].name,
      detail: row.some((each, i) => each.contender === baseline && hasRow(each, i, row)) ? "" : detail(timed.get(row[0].row)),
      entries: row.filter(hasRow).map((each) => {
        if (key === "time") return asTime(each);
        return each.contender === baseline ? entry(each, [{ value: 1 }], [{ text: "baseline" }, timeOf(each, true)]) : asRatio(each);
      }),
    }));
    find("#ratios-title").textContent = key === "ratio" ? "Ratios" : "Times";
    write(find("#ratios-what"), key === "ratio" ? `Each contender's time divided by that of the baseline, ${baseline} (the dashed line). It comes from samples taken side by side, so it can differ from the quotient of the two times shown.` : `${capitalised(timeTitle(view.ends))}.`);
    find("#ratios-missing").textContent = baseline && without ? `The baseline has no usable time in ${counted(without, "workload")}, so there are no ratios there.` : "";
    drawRows(view, "ratios", groups, key, key === "ratio" ? "below 1× is faster" : timeTitle(view.ends), ratios);
  }

  function tokens(view) {
    const found = workloads(view.ends).filter((row) => row.some((each) => each.items?.unit === "tokens/s"));
    if (!reveal("tokens", found.length > 0)) return;
    const hasBars = captionIntervals("tokens", found.flat().map((each) => each.items));
    const time = (each) => each.time && { text: `${each.time.text}${{ prefill: " to the first token", decode: " a step" }[each.phase] ?? ""}`, soft: true };
    const groups = found.map((row) => ({
      name: row[0].name.includes(row[0].phase ?? "") ? row[0].name : `${row[0].name} (${row[0].phase})`,
      entries: row.map((each) => entry(each, [each.items], [each.items && { text: each.items.text, spread: each.items.interval }, time(each), each.bandwidth && { ...each.bandwidth, soft: true }], hasBars && each.items)),
    }));
    find("#tokens-phases").hidden = !found.some((row) => row[0].phase);
    drawRows(view, "tokens", groups, "rate", "tokens/s", tokens);
  }

  function latency(view) {
    const found = workloads(view.ends).filter((row) => row.some((each) => each.slowest));
    if (!reveal("latency", found.length > 0)) return;
    const hasBars = captionIntervals("latency", found.flat().flatMap((each) => [each.p50, each.p99]));
    const text = (each, name) => (each[name] ? { ...each[name], text: `${name} ${each[name].text}` } : { text: `no ${name}`, soft: true });
    const groups = found.map((row) => ({
      name: row[0].name,
      entries: row.map((each) => entry(each, [{ ...each.p50, shape: "upper" }, { ...each.p99, shape: "lower" }], [text(each, "p50"), text(each, "p99")], hasBars && each.p50)),
    }));
    drawRows(view, "latency", groups, "time", "time of one call: ● p50, ◆ p99", latency);
  }

  function quality(view) {
    const found = workloads(view.ends).filter((row) => row.some((each) => each.approximate));
    if (!reveal("quality", found.length > 0)) return;
    const hasBars = captionIntervals("quality", found.flat().map((each) => each.ranked && each.time));
    const visible = paged(view, "quality", found, PAGE.quality, quality);
    frames("quality", visible.map((row) => row[0].name)).forEach((plot, i) => {
      const { by } = visible[i].find((each) => each.quality).quality;
      const drawn = visible[i].filter((each) => each.ranked && each.time && (each[by] || each.exact));
      const budgeted = visible[i].filter((each) => Number.isFinite(each.quality?.limit));
      if (drawn.length) charts.quality(plot, drawn, by, budgeted, hasBars);
      for (const each of visible[i].filter((each) => each.quality && !drawn.includes(each))) {
        const why = each.ranked ? `no ${by === "kl" ? "KL divergence" : by}` : each.status;
        plot.parentNode.append(paragraph(`Not drawn: ${each.contender} (${why}), ${each.quality.text}`));
      }
    });
  }

  function scaling(view) {
    const { section, picked } = view;
    const menu = find("#scaling select");
    for (const option of menu.options) option.disabled = !section.cases.some((each) => each[option.value]);
    if (!view.scalingChosen) menu.value = section.cases.some((each) => each.items?.unit === "tokens/s") ? "items" : "time";
    if (menu.selectedOptions[0].disabled) menu.value = "time";
    const key = menu.value;
    const point = ([x, place]) => {
      const each = section.cases[place];
      const figure = each.ranked ? each[key] : null;
      return { x, each, figure: picked.has(each) ? figure : null, isGap: picked.has(each) && !figure };
    };
    const shown = ({ points }) => points.filter(({ each }) => picked.has(each)).length;
    const curves = section.curves.map((curve) => ({
      ...curve,
      series: curve.series.map(({ name, points }) => ({ name, index: section.cases[points[0][1]].index, points: points.map(point) })).filter(shown),
    })).filter(({ series }) => series.some((each) => shown(each) > 1 && each.points.some(({ figure }) => figure)));
    if (!reveal("scaling", curves.length > 0)) return;
    const all = curves.flatMap(({ series }) => series.flatMap(({ points }) => points));
    const hasBars = captionIntervals("scaling", all.map(({ figure }) => figure));
    menu.options[0].text = capitalised(timeTitle(all.map(({ each }) => each)));
    const visible = paged(view, "scaling", curves, PAGE.scaling, scaling);
    frames("scaling", visible.map((curve) => curve.title)).forEach((plot, i) => {
      const { axis, series } = visible[i];
      const { figure } = series.flatMap(({ points }) => points).find((each) => each.figure);
      charts.curve(plot, axis, series, { items: figure.unit, flops: "FLOP/s" }[key], hasBars);
      for (const { name, points } of series) {
        for (const gaps of grouped(points.filter(({ isGap }) => isGap), ({ each }) => each.status)) {
          const { failed, ranked, status } = gaps[0].each;
          plot.parentNode.append(paragraph(`${failed ? "×" : "–"} ${name} at ${axis}=${gaps.map(({ x }) => x).join(", ")}: ${ranked ? "no such figure" : status}`));
        }
      }
    });
  }

  function roofline(view) {
    const roofs = grouped(view.ends.filter((each) => each.roof), (each) => each.roof.name);
    if (!reveal("roofline", roofs.length > 0)) return;
    const menu = find("#roofline select");
    const names = roofs.map((own) => own[0].roof.name);
    const chosen = Math.max(0, names.indexOf(menu.value));
    menu.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
    menu.selectedIndex = chosen;
    charts.roofline(frames("roofline", [""])[0], roofs[chosen]);
  }

  function samples({ data, section, chosen }) {
    if (!reveal("samples", Boolean(chosen))) return;
    const cases = section.cases.filter((each) => each.row === chosen.row);
    const { name, inputs } = section.rows[chosen.row];
    write(find("#samples-name"), inputs ? `${name} · ${inputs}` : name);
    const timed = cases.filter((each) => each.samples?.length);
    frames("samples", timed.length ? [""] : []).forEach((plot) => charts.samples(plot, timed, data.sampleScale, section.lines.length > 0));
    find("#samples dl").replaceChildren(...cases.filter((each) => each === chosen || section.ends.includes(each.contender)).flatMap((each) => {
      const lines = [...each.messages.split("\n"), ...each.facts.map((fact) => fact.join(": "))].filter(Boolean);
      return lines.length ? [element("dt", {}, each.contender), element("dd", {}, ...lines.map((line) => element("pre", {}, line)))] : [];
    }));
  }

  function profiles(view) {
    const { chosen } = view;
    const cases = view.cases.filter((each) => each.profile);
    if (!reveal("profiles", cases.length > 0)) return;
    const offered = chosen.profile ? cases : [chosen, ...cases];
    const menu = find("#profiles select");
    menu.replaceChildren(...offered.map((each) => element("option", { selected: each === chosen }, `${each.name} on ${each.contender}`)));
    menu.onchange = () => view.choose(offered[menu.selectedIndex], false);
    const { profile } = chosen;
    write(find("#profiles-caption"), profile
      ? `Where one step of ${chosen.name} on ${chosen.contender} spends its time, from ${counted(profile.steps, "step")}. The framework's profiler ` +
        `slows a step, so the total can exceed the time in Cases. The archive has the trace, for Perfetto: ${profile.trace}`
      : `${chosen.name} on ${chosen.contender} has no profile. The menu lists the cases that have one.`);
    const parts = [["Operators", profile?.operators], ["Scopes", profile?.scopes]].filter(([, own]) => own?.length);
    frames("profiles", parts.map(([title]) => title)).forEach((frame, i) => {
      frame.append(coloured(element("table", {}, element("tbody", {}, ...parts[i][1].map(([name, share, time, percent]) => {
        const bar = element("i", { className: "bar" });
        bar.style.width = `${100 * share}%`;
        return element("tr", {}, element("td", {}, name, bar), ...[time, percent].map((words) => element("td", { className: "number" }, words)));
      }))), chosen.index));
    });
  }

  // Failures and notes are those of all the groups.
  function findings({ data, all, picked }, id) {
    const made = data[id].flatMap(({ heading, message, cases }) => {
      const own = cases.filter(([place]) => picked.has(all[place]));
      if (!own.length) return [];
      const quoted = own[0][2] ?? message;
      const item = ([, name, words]) => element("li", {}, name, words && words !== quoted ? element("pre", {}, words) : "");
      const rest = own.slice(MOST_CASES_NAMED);
      const list = element("ul");
      const more = element("details", { ontoggle: () => list.replaceChildren(...rest.map(item)) }, element("summary", {}, `and ${rest.length} more`), list);
      return element("div", { className: "finding" }, badge(heading, heading),
        element("div", {}, element("pre", {}, quoted), element("ul", {}, ...own.slice(0, MOST_CASES_NAMED).map(item)), rest.length ? more : ""));
    });
    find(`#${id} > div`).replaceChildren(...made);
    reveal(id, made.length > 0);
  }

  const failures = (view) => findings(view, "failures");
  const notes = (view) => findings(view, "notes");
  return { conclusion, history, ratios, tokens, quality, latency, scaling, roofline, samples, profiles, failures, notes };
})();
