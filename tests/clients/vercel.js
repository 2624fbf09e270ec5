// Runs conversations with the class behind the AI SDK's useChat.
import { json } from "node:stream/consumers";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, validateUIMessages } from "ai";

class State {
  status = "ready";
  constructor(messages) { this.messages = messages; }
  pushMessage = (message) => this.messages.push(message);
  popMessage = () => this.messages.pop();
  replaceMessage = (at, message) => (this.messages[at] = message);
  snapshot = (value) => structuredClone(value);
}

async function converse({ url, headers, turns, history }) {
  const runs = [];
  const chat = new (class extends AbstractChat {})({
    id: "mon",
    state: new State(history ? await validateUIMessages({ messages: history }) : []),
    transport: new DefaultChatTransport({ api: url, headers }),
    onData: (part) => runs.at(-1).data.push(part),
  });
  for (const { say, answers = [] } of turns) {
    runs.push({ data: [] });
    for (const answer of answers) await chat.addToolApprovalResponse(answer);
    if (!say && !lastAssistantMessageIsCompleteWithApprovalResponses(chat)) throw new Error("useChat would not go on");
    await chat.sendMessage(say && { text: say });
    Object.assign(runs.at(-1), { error: chat.error?.message, messages: structuredClone(chat.messages) });
  }
  return runs;
}

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(converse))));
