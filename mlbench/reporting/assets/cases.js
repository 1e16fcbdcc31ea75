// The table of cases. On a narrow screen the style sheet makes a card of each row.
"use strict";

const caseTable = (() => {
  const PAGE = isNarrow() ? 12 : 40;
  // A card shows the `minor` figures only once it is chosen.
  const COLUMNS = [
    { title: "Workload", key: "name" },
    { title: "Contender", key: "contender" },
    { title: "Status", key: "status" },
    { title: "Time", figure: "time" },
    { title: "Cosine", figure: "cosine" },
    { title: "KL", figure: "kl" },
    { title: "Ratio", figure: "ratio" },
    { title: "p50", figure: "p50" },
    { title: "p90", figure: "p90", minor: true },
    { title: "p99", figure: "p99" },
    { title: "Slowest call", figure: "slowest", minor: true },
    { title: "Throughput", figure: "items" },
    { title: "Check", figure: "check" },
    { title: "Metric", figure: "metric" },
    ...Object.entries({
      top1: "Top-1", size: "Size", load: "Load", flops: "FLOP/s", bandwidth: "Memory traffic", bound: "Of roofline",
      first: "First call", memory: "Memory", growth: "Memory growth", device: "On device", energy: "Energy", relative_error: "Rel. error",
    }).map(([figure, title]) => ({ title, figure, minor: true, unit: figure === "flops" ? "FLOP/s" : "" })),
  ];
  const collator = new Intl.Collator("en", { numeric: true });

  function columnsOf({ cases }) {
    const known = COLUMNS.filter(({ key, figure }) => key || cases.some((each) => each[figure] || (figure === "ratio" && each.uncompared)));
    // A unit that all share moves into the heading.
    const [unit, ...others] = new Set(cases.flatMap((each) => each.items?.unit ?? []));
    const title = unit === "items/s" ? "Items/s" : unit;
    const metrics = new Set(cases.flatMap((each) => Object.keys(each.metrics)));
    return [
      ...known.map((column) => (column.figure === "items" && !others.length ? { ...column, title, unit: ` ${unit}` } : column)),
      ...[...metrics].map((metric) => ({ title: metric, metric })),
    ];
  }

  function contents(each, column, section) {
    if (column.key === "contender") return [dot(each.index), each.contender];
    if (column.key === "status") return [badge(each.status, each.status), each.notes.length ? element("small", {}, "note") : ""];
    if (column.key) return [each[column.key]];
    if (column.figure === "ratio" && each.uncompared) return ["not compared"];
    if (column.figure === "ratio" && each.contender === section.baseline) return ["baseline"];
    const figure = column.metric ? each.metrics[column.metric] : each[column.figure];
    if (!figure) return null;
    const isTime = column.figure === "time";
    const best = isTime && each.fastest;
    const value = element("span", { className: best && !each.lossy ? "fastest" : "" }, (best ? "★ " : "") + figure.text.replace(column.unit ?? "", ""));
    const spread = figure.spread ?? (column.figure === "items" && figure.interval);
    return [value, spread ? element("small", {}, spread) : "", isTime && each.lossy ? badge("lossy") : ""];
  }

  function cell(each, column, section) {
    const found = contents(each, column, section);
    const made = element("td", {}, ...(found ?? ["–"]));
    if (column.key === "status") made.title = each.messages;
    if (column.key) return made;
    made.dataset.label = column.title;
    made.className = `number ${each.ranked && found ? "" : "soft"} ${found ? "" : "unknown"} ${column.minor ? "minor" : ""}`;
    return made;
  }

  // Whichever way a column of figures is sorted, what is unknown or unranked comes last.
  function sorted(cases, column, direction) {
    if (!column) return cases;
    if (column.key) return [...cases].sort((a, b) => direction * collator.compare(a[column.key], b[column.key]));
    const value = (each) => {
      if (column.metric) return each.metrics[column.metric]?.value;
      return column.figure === "time" && !each.ranked ? null : each[column.figure]?.value;
    };
    const known = cases.filter((each) => value(each) != null);
    return [...known.sort((a, b) => direction * (value(a) - value(b))), ...cases.filter((each) => value(each) == null)];
  }

  // Sorting and choosing leave in place the element that was used, so that it keeps the keyboard's focus.
  function drawBody(view) {
    const { section, sort, direction } = view;
    find("#cases thead tr").childNodes.forEach((heading, i) => {
      heading.ariaSort = section.columns[i] !== sort ? null : direction > 0 ? "ascending" : "descending";
    });
    find("#cases tbody").replaceChildren(...paged(view, "cases", sorted(view.cases, sort, direction), PAGE, drawBody).map((each) => {
      const row = element("tr", { tabIndex: 0, each }, ...section.columns.map((column) => cell(each, column, section)));
      row.onclick = () => view.choose(each);
      row.onkeydown = (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        view.choose(each);
      };
      return row;
    }));
    markChosen(view);
  }

  function markChosen(view) {
    for (const row of find("#cases tbody").children) row.classList.toggle("chosen", row.each === view.chosen);
  }

  function draw(view) {
    const headings = view.section.columns.map((column) => {
      const button = element("button", {}, column.title);
      button.onclick = () => {
        view.direction = view.sort === column ? -view.direction : 1;
        view.sort = column;
        view.pages.cases = 0;
        drawBody(view);
      };
      return element("th", { className: column.key ? "" : "number" }, button);
    });
    reveal("cases", true);
    captionIntervals("cases", view.section.cases.map((each) => each.time));
    find("#cases thead").replaceChildren(element("tr", {}, ...headings));
    drawBody(view);
  }

  return { columnsOf, draw, markChosen };
})();
