// From a ragkit channel's messages, in any order and any number of times, to each event once and in order.

const OVERHEAD = 200; // bytes counted for each message held, so that tiny ones are bounded too

export class Receiver {
  #streams = new Map(); // the one heard from longest ago is first
  #waiting = new Set();
  #settings;
  #timer = null;
  heldBytes = 0;

  /**
   * onEvent(data, {stream, seq}), onGap({stream, first, last}) and onEnd({stream}) are called in order.
   * An event is given up for lost when a later one has waited `wait` seconds for it, or when more than
   * `maxBytes` wait. `after` has the last seq that was seen before, for each stream that is taken up again.
   */
  constructor({ after = {}, ...settings }) {
    const ignore = () => {};
    this.#settings = { onGap: ignore, onEnd: ignore, wait: 5, maxBytes: 32e6, maxStreams: 1000, ...settings };
    for (const [id, seq] of Object.entries(after)) this.#streams.set(id, { id, next: seq + 1, held: new Map() });
  }

  /** The seq to reconnect after. */
  position(stream) {
    return (this.#streams.get(stream)?.next ?? 1) - 1;
  }

  /** A message, as JSON text or parsed. */
  feed(message) {
    const text = typeof message === "string" ? message : JSON.stringify(message);
    const fields = JSON.parse(text);
    const { stream: id, seq, part = 0, parts = 1 } = fields;
    if (typeof id !== "string" || ![seq, part, parts].every(Number.isInteger) || part < 0 || part >= parts) {
      throw new TypeError("not a message of a ragkit channel");
    }
    const stream = this.#streams.get(id) ?? { id, next: 1, held: new Map() };
    this.#streams.delete(id);
    this.#streams.set(id, stream);
    if (seq >= stream.next) {
      const held = stream.held.get(seq) ?? { parts, since: performance.now(), messages: new Map(), size: 0 };
      stream.held.set(seq, held);
      if (!held.messages.has(part) && parts === held.parts) {
        held.messages.set(part, fields);
        held.size += text.length + OVERHEAD;
        this.heldBytes += text.length + OVERHEAD;
      }
      this.#waiting.add(stream);
    }
    this.#release(stream);
    if (this.#streams.size > this.#settings.maxStreams) {
      const [oldest] = this.#streams.values();
      this.#streams.delete(oldest.id);
      while (oldest.held.size) this.#skip(oldest);
    }
    while (this.heldBytes > this.#settings.maxBytes) this.#skip(this.#waiting.values().next().value);
    this.#expire();
  }

  /** Give up whatever is still missing. */
  flush() {
    for (const stream of this.#waiting) while (stream.held.size) this.#skip(stream);
    this.#expire();
  }

  #expire() {
    const wait = this.#settings.wait * 1000;
    let soonest = Infinity;
    for (const stream of this.#waiting) {
      while (firstLater(stream) + wait <= performance.now()) this.#skip(stream);
      soonest = Math.min(soonest, firstLater(stream) + wait);
    }
    clearTimeout(this.#timer);
    if (soonest < Infinity) this.#timer = setTimeout(() => this.#expire(), soonest - performance.now());
  }

  // Give up the next event, and any after it of which nothing has come.
  #skip(stream) {
    const first = stream.next;
    this.#drop(stream, first);
    stream.next = stream.held.size ? lowestHeld(stream) : first + 1;
    this.#settings.onGap({ stream: stream.id, first, last: stream.next - 1 });
    this.#release(stream);
  }

  #release(stream) {
    for (let held; (held = stream.held.get(stream.next)) && held.messages.size === held.parts; ) {
      this.#drop(stream, stream.next);
      const messages = Array.from({ length: held.parts }, (_, part) => held.messages.get(part));
      this.#deliver(stream.id, stream.next++, messages);
    }
    if (!stream.held.size) this.#waiting.delete(stream);
  }

  #deliver(stream, seq, messages) {
    let { data, end } = messages[0];
    if ("base64" in messages[0]) {
      try {
        data = JSON.parse(messages.map((each) => atob(each.base64)).join("")); // it is ASCII
      } catch {
        return this.#settings.onGap({ stream, first: seq, last: seq });
      }
    }
    if (end) this.#settings.onEnd({ stream });
    else this.#settings.onEvent(data, { stream, seq });
  }

  #drop(stream, seq) {
    this.heldBytes -= stream.held.get(seq)?.size ?? 0;
    stream.held.delete(seq);
  }
}

// Counting up finds it at once after a short gap, as most are.
function lowestHeld({ held, next }) {
  for (let seq = next + 1; seq <= next + held.size; seq++) if (held.has(seq)) return seq;
  return [...held.keys()].reduce((a, b) => Math.min(a, b));
}

// When the first event came that waits for the stream's next one.
function firstLater(stream) {
  for (const [seq, held] of stream.held) if (seq > stream.next) return held.since;
  return Infinity;
}
