import { byId, element, json, placeOf, reporting } from "./common.js";

let latest = 0;

export function startSearch() {
  byId("search-form").onsubmit = reporting(async ({ target }) => {
    const mine = ++latest;
    byId("hits").replaceChildren();
    byId("search-status").textContent = "";
    const { hits, notes } = await json("POST", "search", { ...Object.fromEntries(new FormData(target)), highlight: true });
    if (mine !== latest) return;
    const count = `${hits.length || "No"} ${hits.length === 1 ? "passage" : "passages"}`;
    byId("search-status").textContent = [count, ...notes].join("; ");
    byId("hits").replaceChildren(...hits.map(card));
  });
}

function card(hit) {
  const pieces = hit.pieces.map((piece, at) => (at % 2 ? element("mark", {}, piece) : piece));
  const title = element("strong", { title: hit.source }, placeOf(hit));
  return element(
    "li",
    { className: "card" },
    element("div", { className: "row" }, title, element("span", { className: "faint" }, hit.score.toFixed(2))),
    element("p", { className: "text" }, ...pieces),
  );
}
