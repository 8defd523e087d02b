// The Realtime events over a link, and whether the server is still behind it.
import { UNREACHABLE } from "./admission.js";

// Beats are counted, and not time: a throttled tab or a sleeping laptop must not look like a dead server.
const BEAT_MS = 1000;
const BEATS_TO_WARN = 4;
const BEATS_TO_GIVE_UP = 8;
const MOST_UNSENT = 1e6; // bytes: about 15 s of audio

export class Connection {
  #link;
  #listener;
  #heartbeat = setInterval(() => this.#beat(), BEAT_MS);
  #silentBeats = 0;
  #farewell = "";

  // `listener` has onEvent(event), onStall(stalled), and onClose(problem), with "" if the agent hung up.
  constructor(link, listener) {
    this.#link = link;
    this.#listener = listener;
  }

  start() {
    this.#link.listen({
      onMessage: (text) => this.#receive(JSON.parse(text)),
      onClose: (problem) => this.#listener.onClose(this.#farewell || problem), // a link's own reason is cut short
    });
  }

  send(type, fields) {
    this.#link.send(JSON.stringify({ type, ...fields }));
  }

  close() {
    clearInterval(this.#heartbeat);
    this.#link.close();
  }

  #receive(event) {
    if (this.#silentBeats >= BEATS_TO_WARN) this.#listener.onStall(false);
    this.#silentBeats = 0;
    this.#farewell = event.type === "error" ? event.error.message : "";
    this.#listener.onEvent(event);
  }

  #beat() {
    this.send("voiceagent.ping");
    this.#silentBeats++;
    if (this.#silentBeats >= BEATS_TO_GIVE_UP) {
      this.#listener.onClose(this.#link.opened ? "The server stopped answering, so the call has ended." : UNREACHABLE);
    } else if (this.#link.unsent > MOST_UNSENT) {
      this.#listener.onClose("The network is too slow to carry the audio, so the call has ended.");
    } else if (this.#silentBeats === BEATS_TO_WARN) {
      this.#listener.onStall(true);
    }
  }
}
