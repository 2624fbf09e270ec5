import { startChat } from "./chat.js";
import { byId, reporting } from "./common.js";
import { showMemories } from "./memories.js";
import { startSearch } from "./search.js";

const has = await (await fetch("about")).json();
const sections = [...document.querySelectorAll("section")];

function showTab() {
  const names = sections.map((section) => section.dataset.tab);
  const tab = names.find((name) => `#${name}` === location.hash) ?? names.find((name) => has[name]);
  for (const section of sections) {
    section.hidden = section.dataset.tab !== tab;
    section.classList.toggle("is-off", !has[section.dataset.tab]);
  }
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${tab}`;
  document.querySelector("section:not([hidden]) :is(input, textarea)")?.focus();
  if (tab === "memories" && has.memories) return showMemories();
}

byId("user").textContent = has.user;
addEventListener("hashchange", reporting(showTab));
startSearch();
reporting(showTab)();
if (has.chat) reporting(startChat)();
