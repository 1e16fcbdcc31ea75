// A chart with a row for each point. It is made of plain elements, so that names wrap instead of being cut.
"use strict";

const rows = (() => {
  const MOST_WITH_ONE_AXIS = 10;
  const percent = (share) => `${100 * Math.max(0, Math.min(1, share))}%`;

  function placed(className, share, ...children) {
    const made = element("i", { className }, ...children);
    made.style.left = percent(share);
    return made;
  }

  function marked({ value, low, high, shape = "" }, hollow, scale) {
    const point = placed(`point ${shape} ${hollow ? "hollow" : ""}`, scale.share(value));
    if (low == null || high == null) return [point];
    const [from, to] = [low, high].map((end) => Math.max(0, Math.min(1, scale.share(end))));
    const bar = placed(`interval ${shape} ${from === 0 ? "off-left" : ""} ${to === 1 ? "off-right" : ""}`, from);
    bar.style.width = percent(to - from);
    return [bar, point];
  }

  function row({ name, index, caveats = [], notes = [], status, texts = [] }) {
    const figures = texts.filter(Boolean).map(({ text, spread, soft }) =>
      element("span", { className: soft ? "soft" : "" }, text, spread ? element("small", {}, ` ${spread}`) : ""));
    const noted = notes.length ? element("small", { title: notes.join("\n") }, ` ${counted(notes.length, "note")}`) : "";
    return coloured(element("div", { className: "row" },
      element("div", { className: "name" }, name, ...caveats.flatMap((words) => [" ", badge(words)]), noted),
      element("div", { className: "track" }),
      element("div", { className: "figures" }, status ? badge(status, status) : "", ...figures)), index);
  }

  // `groups` are {name, detail, entries}. An entry is {name, index, marks, texts, caveats, lossy, notes, status}.
  function draw(container, groups, format, title) {
    const made = groups.map(({ entries }) => entries.map(row));
    const axis = (...more) => element("div", { className: "group axis" }, element("div"), element("div", { className: "row" }, element("div", { className: "track" }), ...more));
    const entries = groups.flatMap((group) => group.entries);
    const marks = entries.flatMap((entry) => entry.marks).filter((mark) => mark?.value > 0);
    container.replaceChildren(
      marks.length && entries.length > MOST_WITH_ONE_AXIS ? axis() : "",
      ...groups.map(({ name, detail = "" }, i) =>
        element("div", { className: `group ${i % 2 ? "" : "band"}` }, element("h3", {}, name, element("small", {}, detail)), element("div", {}, ...made[i]))),
      marks.length ? axis(element("p", {}, title)) : "",
    );
    const longest = scales.most(entries.map(({ name, caveats = [], notes }) => [name, ...caveats, notes?.length ? "notes" : ""].join("  ").length));
    container.style.setProperty("--names", `min(${longest + 1}ch, 30%)`);
    container.classList.toggle("unnamed", groups.every(({ name }) => !name));
    const axes = container.querySelectorAll(".axis .track");
    const scale = scales.logarithmic(format === "ratio" ? [{ value: 1 }, ...marks] : marks, format, axes[0]?.clientWidth);
    for (const each of axes) each.append(...scale.ticks.map((tick) => placed("tick", scale.share(tick), scale.label(tick))));
    made.flat().forEach((each, i) => {
      const own = entries[i].marks.filter((mark) => mark?.value > 0);
      const rule = (tick) => placed(format === "ratio" && tick === 1 ? "rule baseline" : "rule", scale.share(tick));
      each.classList.toggle("unplaced", !own.length);
      if (marks.length) each.children[1].append(...scale.ticks.map(rule), ...own.flatMap((mark) => marked(mark, entries[i].lossy, scale)));
    });
  }

  return { draw };
})();
