// Feeds each case's messages to the browser's receiver.
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { Receiver } from "./receiver.js";

async function receive({ messages, settings, pause }) {
  const found = [];
  const receiver = new Receiver({
    ...settings,
    onEvent: (data, { stream, seq }) => found.push({ stream, seq, data }),
    onGap: (gap) => found.push(gap),
    onEnd: (end) => found.push(end),
  });
  for (const message of messages) receiver.feed(message);
  if (pause) await setTimeout(pause * 1000);
  else receiver.flush();
  return found;
}

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(receive))));
