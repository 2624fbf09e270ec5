// Runs conversations with AG-UI's own client, which refuses a stream that breaks the protocol.
import { json } from "node:stream/consumers";
import { HttpAgent } from "@ag-ui/client";

async function converse({ url, headers, turns, history }) {
  const agent = new HttpAgent({ url, headers, threadId: "mon", initialMessages: history });
  const runs = [];
  for (const [number, { say, resume }] of turns.entries()) {
    if (say) agent.addMessage({ id: `said-${number}`, role: "user", content: say });
    const run = { events: [] };
    await agent
      .runAgent({ resume }, { onEvent: ({ event }) => void run.events.push(event) })
      .catch((error) => (run.refused = error.message));
    runs.push({ ...run, messages: structuredClone(agent.messages) });
  }
  return runs;
}

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(converse))));
