import { byId, element, json, reporting } from "./common.js";

const PAGE = 100;

export async function showMemories(limit = PAGE) {
  const { memories, total } = await json("GET", `memories?limit=${limit}`);
  byId("memories-status").textContent = total ? `${total} kept, newest first` : "Nothing is remembered.";
  byId("remembered").replaceChildren(...memories.map((memory) => card(memory, limit)));
  byId("more").hidden = total <= limit;
  byId("more").onclick = reporting(() => showMemories(limit + PAGE));
}

function card({ id, text, role, created_at }, limit) {
  const kind = { user: "You said", assistant: "The assistant said" }[role] ?? "Fact";
  const about = element("div", { className: "faint" }, `${kind} · ${new Date(created_at).toLocaleString()}`);
  const onclick = reporting(async () => {
    await json("DELETE", `memories/${encodeURIComponent(id)}`);
    await showMemories(limit);
  });
  const content = element("div", {}, about, element("p", { className: "text" }, text));
  return element("li", { className: "card row" }, content, element("button", { onclick }, "Forget"));
}
