// The stored history is what is shown. While a turn runs, its AG-UI events are added to a copy of it.

import { api, byId, element, json, placeOf, reporting } from "./common.js";

const form = byId("chat-form");
// By message id. Retrieved text is not in the history, so the tab keeps it.
const sourcesOf = new Map(JSON.parse(sessionStorage.sources ?? "[]"));
const opened = new Set(); // what the user has opened or typed outlives a redraw
const reasons = new Map();
let messages = [];
let sources = [];
let isRunning = false;

const session = () => (sessionStorage.session ??= crypto.randomUUID());

export function startChat() {
  form.onsubmit = reporting(async () => {
    const said = { id: crypto.randomUUID(), role: "user", content: form.message.value };
    if (isRunning || !said.content.trim()) return;
    form.reset();
    sources = [];
    messages.push(said);
    await run({ messages: [said] }).finally(() => {
      if (!messages.some(({ id }) => id === said.id)) form.message.value ||= said.content;
    });
  });
  form.message.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  byId("stop").onclick = reporting(() => json("POST", "stop", { session: session() }));
  byId("new-chat").onclick = reporting(() => {
    sessionStorage.clear();
    sourcesOf.clear();
    return load();
  });
  return load();
}

async function load() {
  ({ messages } = await json("GET", `history?session=${session()}`));
  draw();
}

async function run(input) {
  setRunning(true);
  scrollTo(0, document.body.scrollHeight);
  const settled = byId("messages").childElementCount;
  try {
    const response = await api("POST", "chat/ag-ui", { threadId: session(), ...input });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done; draw(settled)) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) take(JSON.parse(line.slice(6)));
    }
  } finally {
    await load().finally(() => setRunning(false));
    sessionStorage.sources = JSON.stringify([...sourcesOf].slice(-100));
  }
}

function take(event) {
  if (event.type === "RUN_ERROR") throw new Error(event.message);
  if (event.activityType === "sources") sources = event.content.sources;
  if (event.type === "TEXT_MESSAGE_START") {
    messages.push({ id: event.messageId, role: "assistant", content: "" });
    sourcesOf.set(event.messageId, sources);
  }
  if (event.type === "TEXT_MESSAGE_CONTENT") messages.at(-1).content += event.delta;
  if (event.type === "TOOL_CALL_START") messages.push({ role: "tool_call", tool: event.toolCallName });
  if (event.type === "TOOL_CALL_ARGS") messages.at(-1).arguments = JSON.parse(event.delta);
}

function setRunning(value) {
  isRunning = byId("send").hidden = byId("new-chat").disabled = value;
  byId("stop").hidden = !value;
  draw();
}

// The first `kept` are left as they are, so that a word costs the same in a long conversation.
function draw(kept = 0) {
  const follows = scrollY + innerHeight > document.body.scrollHeight - 80 && form.checkVisibility();
  const views = { user: question, assistant: answer, tool_call: call };
  const list = byId("messages");
  while (list.childElementCount > kept) list.lastElementChild.remove();
  list.append(...messages.filter(({ role }) => views[role]).slice(kept).map((each) => views[each.role](each)));
  if (follows) scrollTo(0, document.body.scrollHeight);
}

const text = (...children) => element("p", { className: "text" }, ...children);
const faint = (note) => element("span", { className: "faint" }, note ?? "");
const question = ({ content }) => element("div", { className: "card user" }, text(content));

function answer({ id, content, metadata }) {
  const cited = new Map();
  const pieces = content.split(/(\[\d+(?:, *\d+)*\])/).map((piece, at) => {
    const numbers = at % 2 ? piece.match(/\d+/g).map(Number) : [];
    const found = (sourcesOf.get(id) ?? []).filter(({ number }) => numbers.includes(number));
    for (const source of found) cited.set(source.number, passage(source, `${id} ${source.number}`));
    const onclick = () => numbers.forEach((number) => cited.get(number)?.toggleAttribute("open"));
    return found.length ? element("button", { className: "citation", onclick }, piece) : piece;
  });
  return element("div", { className: "answer" }, text(...pieces), faint(metadata?.status), ...cited.values());
}

function passage(source, key) {
  const title = element("summary", { className: "faint", title: source.source }, `[${source.number}] ${placeOf(source)}`);
  const ontoggle = ({ target }) => (target.open ? opened.add(key) : opened.delete(key));
  return element("details", { open: opened.has(key), ontoggle }, title, text(source.text));
}

function call({ call_id, tool, arguments: given, metadata }) {
  const result = messages.find((each) => each.role === "tool_result" && each.call_id === call_id);
  const title = element("div", { className: "row" }, element("strong", {}, tool), faint(metadata?.status));
  const card = element("div", { className: "card call" }, title, element("code", { className: "text" }, JSON.stringify(given ?? {})));
  if (result) card.append(text(result.content));
  if (metadata?.status === "pending" && !isRunning) card.append(decision(call_id));
  return card;
}

function decision(interruptId) {
  const reason = element("input", { placeholder: "Reason, if you reject it", ariaLabel: "Reason" });
  reason.value = reasons.get(interruptId) ?? "";
  reason.oninput = () => reasons.set(interruptId, reason.value);
  const decide = (approved) =>
    reporting(() => run({ resume: [{ interruptId, status: "resolved", payload: { approved, reason: reason.value } }] }));
  const approve = element("button", { className: "main", onclick: decide(true) }, "Approve");
  return element("div", { className: "row" }, reason, approve, element("button", { onclick: decide(false) }, "Reject"));
}
