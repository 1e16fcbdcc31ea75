// Building elements. Text from an archive goes in as text, never as HTML.
"use strict";

const find = (selector) => document.querySelector(selector);

// The style sheet's own limit for a phone's layout.
const isNarrow = () => matchMedia("(max-width: 760px)").matches;

// A word too long for its line would break anywhere, even inside a number. This offers better places: after _ and before =.
const LONG_WORD = /(\S{24,})/;
function breakable(words) {
  const pieces = (word) => word.split(/(?<=_)|(?==)/).flatMap((piece, i) => (i ? [document.createElement("wbr"), piece] : piece));
  return words.split(LONG_WORD).flatMap((part, i) => (i % 2 ? pieces(part) : part));
}

const write = (target, words) => target.replaceChildren(...breakable(words));

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flatMap((child) => (typeof child === "string" && tag !== "option" ? breakable(child) : child)));
  return made;
}

function badge(words, status = "") {
  const made = element("span", { className: "badge" }, words);
  made.dataset.status = status;
  return made;
}

// A contender's colour. The style sheet has one set for a light page and one for a dark page.
const COLOUR_COUNT = 7;
const colourOf = (index) => `--colour-${index % COLOUR_COUNT}`;

function coloured(made, index) {
  made.style.setProperty("--colour", `var(${colourOf(index)})`);
  return made;
}

const dot = (index) => coloured(element("i", { className: "dot" }), index);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Why a case's time must not be read as that of a plain rival. Among points with bars, one without would look the most precise,
// so `figure` is what the case is drawn by, in a chart that has bars.
const caveats = (each, figure) =>
  [each.lossy, each.uncompared ? "not compared" : each.ranked && each.unchecked && "unchecked", figure && !hasInterval(figure) && "no interval"].filter(Boolean);
const hasInterval = (figure) => figure?.low != null;

// Makes a section's caption true of the figures that it shows, and returns whether any has an interval.
function captionIntervals(id, figures) {
  const any = figures.some(hasInterval);
  find(`#${id} .with-intervals`).hidden = !any;
  find(`#${id} .no-intervals`).hidden = any;
  return any;
}

function timeTitle(cases) {
  const steps = cases.filter((each) => each.phase === "decode").length;
  return !steps ? "time per batch" : steps === cases.length ? "time per step" : "time per batch or decode step";
}

const capitalised = (words) => words[0].toUpperCase() + words.slice(1);

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return [...groups.values()];
}

function reveal(id, visible) {
  find(`#${id}`).hidden = !visible;
  return visible;
}

// The items on a section's current page. Only those are in the document, which keeps thousands of cases quick.
function paged(view, id, items, size, redraw) {
  const start = (view.pages[id] ?? 0) * size;
  const end = Math.min(start + size, items.length);
  const pager = find(`#${id} .pager`);
  const [previous, position, next] = pager.children;
  pager.hidden = id !== "cases" && items.length <= size;
  position.textContent = items.length ? `${start + 1}–${end} of ${items.length}` : "none match";
  for (const [button, step, possible] of [[previous, -1, start > 0], [next, 1, end < items.length]]) {
    button.hidden = items.length <= size;
    // A disabled button would lose the keyboard's focus.
    button.ariaDisabled = String(!possible);
    button.onclick = () => {
      if (!possible) return;
      view.pages[id] = (view.pages[id] ?? 0) + step;
      redraw(view);
    };
  }
  return items.slice(start, end);
}
