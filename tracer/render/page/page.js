"use strict";
// Text from a model only ever becomes a text node.
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const search = byId("search"), results = byId("results"), MOST_RESULTS = 100;
const parentOf = (row) => row.closest(".inside")?.previousElementSibling;
let index;

// Marks a row, and shows its own drawing or else the nearest one that it is in.
function choose(row) {
  for (const one of all(".chosen")) one.classList.remove("chosen");
  row.classList.add("chosen");
  for (; row; row = parentOf(row)) {
    const own = byId(`of-${row.id}`), box = document.querySelector(`.outlined [href="#${row.id}"]`);
    if (!own && !box) continue;
    show(own ?? box.closest("figure"));
    if (!own) box.classList.add("chosen");
    if (!own) box.scrollIntoView({ block: "nearest", inline: "nearest" });
    return;
  }
}

function show(figure) {
  for (const one of all("figure")) one.hidden = one !== figure;
}

function go(target) {
  if (target?.matches("figure")) show(target);
  for (let row = target; row; row = parentOf(row)) {
    if (row.matches("summary")) row.parentElement.open = true;
  }
  target?.focus();
}

function made(tag, text, ...children) {
  const element = document.createElement(tag);
  element.append(text, ...children);
  return element;
}

function find() {
  if (!index) {
    const { texts, entries } = JSON.parse(byId("index").textContent);
    index = entries.map((entry) => entry.map((number) => texts[number]))
      .map(([id, ...parts]) => ({ id, parts, key: parts.join(" ").toLowerCase() }));
  }
  const words = search.value.toLowerCase().split(" ").filter(Boolean);
  if (!words.length) return results.replaceChildren();
  const found = index.filter(({ key }) => words.every((word) => key.includes(word)));
  const links = found.slice(0, MOST_RESULTS).map(({ id, parts: [name, ...rest] }) =>
    Object.assign(made("a", name, made("small", rest.join(" · "))), { href: `#${id}` }));
  const more = found.length > MOST_RESULTS ? `; these are the first ${MOST_RESULTS}` : "";
  results.replaceChildren(made("p", `${found.length} found${more}`), ...links);
}

function press(event) {
  const { key, target } = event, step = { ArrowDown: 1, ArrowUp: -1 }[key];
  const isRow = target.matches(".row"), isSearching = target.closest(".search");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "/" && target !== search) search.focus(), search.select();
  else if (key === "Enter" && target === search) results.querySelector("a")?.click();
  else if (key === "Escape" && isSearching) (all(".row.chosen")[0] ?? all(".row[id]")[0])?.focus();
  else if (step && (isRow || isSearching)) {
    const hidden = "details:not([open]) > .inside *";
    const stops = all(isRow ? `.row[id]:not(${hidden})` : "#search, #results a");
    stops[stops.indexOf(target) + step]?.focus();
  } else if (isRow && (key === "ArrowRight" || key === "ArrowLeft")) {
    const block = target.matches("summary") ? target.parentElement : {};
    if (key === "ArrowLeft" && !block.open) parentOf(target)?.focus();
    else block.open = key === "ArrowRight";
  } else return;
  event.preventDefault();
}

all("figure:not([hidden]) :is(.kind-error, .kind-different)")[0]?.scrollIntoView({ block: "center" });
search.addEventListener("input", find);
addEventListener("keydown", press);
addEventListener("focusin", ({ target }) => target.matches?.(".row") && choose(target));
addEventListener("mousedown", (event) => results.contains(event.target) && event.preventDefault());
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link) return;
  event.preventDefault();
  go(byId(link.getAttribute("href").slice(1)));
});
