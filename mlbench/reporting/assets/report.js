// The report's state: the group, the filter and the chosen case. The first two are kept in the address.
"use strict";

(() => {
  const TYPING_PAUSE_MS = 150;
  const data = JSON.parse(find("#data").textContent);
  const [menu, box] = [find("#section"), find("#filter")];
  const view = { data, all: data.sections.flatMap((section) => section.cases), sort: null, direction: 1, choose };

  function prepare(section, place) {
    // The ends of a range are drawn together, so they get the first colours, which all differ.
    section.contenders = [...new Set([...section.ends, ...section.contenders])];
    section.columns = caseTable.columnsOf(section);
    section.title = menu.options[place].text;
    for (const each of section.cases) {
      each.name = section.rows[each.row].name;
      each.index = section.contenders.indexOf(each.contender);
      each.words = [section.words, each.name, each.contender, each.words, each.status, each.lossy && "lossy"].join(" ");
      each.messages = [...(each.reason ? [`${each.status}: ${each.reason}`] : []), ...each.notes].join("\n");
    }
    for (const point of section.lines.flatMap((line) => line.points)) point.each = section.cases[point.case];
    for (const row of document.querySelectorAll(`[data-section="${place}"] [data-contender]`)) {
      coloured(row, section.contenders.indexOf(row.dataset.contender));
    }
  }

  function choose(each, scroll = true) {
    view.chosen = each;
    caseTable.markChosen(view);
    panels.samples(view);
    panels.profiles(view);
    // On a narrow screen the card opens where it is, and scrolling away would hide that.
    if (scroll && !isNarrow()) find("#samples").scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  function drawPanels() {
    for (const draw of Object.values(panels)) draw(view);
    const links = [...document.querySelectorAll("main > section:not([hidden])")].map((section) => {
      const link = element("a", { href: `#${section.id}` }, section.dataset.name ?? section.querySelector("h2").firstChild.textContent.trim());
      // Following the link would drop the filter from the address.
      link.onclick = (event) => {
        event.preventDefault();
        section.tabIndex = -1;
        section.focus({ preventScroll: true });
        section.scrollIntoView();
      };
      return link;
    });
    find("nav").replaceChildren(...links);
  }

  function drawMatches(counts) {
    const isFiltered = box.value.trim() !== "";
    const elsewhere = view.picked.size - view.cases.length;
    const groups = counts.filter((count, place) => count && place !== menu.selectedIndex).length;
    data.sections.forEach(({ title }, place) => (menu.options[place].text = isFiltered ? `(${counts[place]}) ${title}` : title));
    find("#matches").textContent = !isFiltered ? ""
      : !view.picked.size ? "No case matches. A term must match a whole word; add * for a part of one, as in conv*."
      : `The filter picks ${view.picked.size} of ${counted(view.all.length, "case")}.` +
        (elsewhere ? ` The menu leads to the ${elsewhere} in ${counted(groups, "other group")}.` : "");
    for (const note of document.querySelectorAll(".unfiltered")) note.hidden = !isFiltered;
  }

  // With `follow`, a group in which nothing matches gives way to the first in which something does.
  function drawAll(follow) {
    const picked = filter.matching(view.all, box.value);
    const counts = data.sections.map(({ cases }) => cases.filter((each) => picked.has(each)).length);
    if (follow && picked.size && !counts[menu.selectedIndex]) menu.selectedIndex = counts.findIndex(Boolean);
    const section = data.sections[menu.selectedIndex];
    const cases = section.cases.filter((each) => picked.has(each));
    Object.assign(view, {
      section,
      picked,
      cases,
      // A chart with a colour for each contender has no room for a whole range.
      ends: cases.filter((each) => section.ends.includes(each.contender)),
      sort: section.columns.includes(view.sort) ? view.sort : null,
      chosen: cases.includes(view.chosen) ? view.chosen : cases.find((each) => each.profile) ?? cases[0],
      pages: {},
    });
    document.querySelectorAll(".summary").forEach((summary, place) => (summary.hidden = place !== menu.selectedIndex));
    for (const part of document.querySelectorAll(".if-lossy")) part.hidden = !section.cases.some((each) => each.lossy);
    drawMatches(counts);
    caseTable.draw(view);
    drawPanels();
  }

  const firstGroup = Math.max(0, data.sections.findIndex(({ experiment }) => experiment === data.conclusion?.opening));

  function readAddress() {
    const given = new URLSearchParams(location.hash.slice(1));
    const group = Number(given.get("group")) - 1;
    box.value = given.get("filter") ?? "";
    menu.selectedIndex = group in data.sections ? group : firstGroup;
    drawAll(!given.has("group"));
  }

  function update(follow) {
    drawAll(follow);
    const given = new URLSearchParams(box.value.trim() ? { filter: box.value.trim() } : {});
    if (menu.selectedIndex !== firstGroup) given.set("group", menu.selectedIndex + 1);
    history.replaceState(null, "", `${location.href.split("#")[0]}#${given}`);
  }

  if (!data.sections.length) return panels.conclusion(view);
  data.sections.forEach(prepare);
  for (const name of document.querySelectorAll("h1, .summary :is(h2 small, td:first-child strong)")) write(name, name.textContent);
  let typing, resizing;
  box.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(update, TYPING_PAUSE_MS, true);
  };
  menu.onchange = () => update(false);
  for (const id of ["ratios", "scaling", "roofline"]) {
    find(`#${id} select`).onchange = () => {
      view.pages[id] = 0;
      view.scalingChosen ||= id === "scaling";
      panels[id](view);
    };
  }
  // Charts hold their colours and as many ticks as fit. A phone changes its height on every scroll.
  let width = innerWidth;
  onresize = () => {
    if (innerWidth === width) return;
    width = innerWidth;
    clearTimeout(resizing);
    resizing = setTimeout(drawPanels, TYPING_PAUSE_MS);
  };
  matchMedia("screen and (prefers-color-scheme: dark)").onchange = drawPanels;
  onhashchange = readAddress;
  readAddress();
})();
