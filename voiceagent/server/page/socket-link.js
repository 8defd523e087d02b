// A call's events and audio over a websocket.
import { callAddress } from "./admission.js";
import { encoded } from "./token.js";

const NORMAL_CLOSE = 1000;
const NO_SOCKET = "The server refused the call's websocket. A proxy must pass on websockets and the Host header.";

export class SocketLink {
  opened = false;
  #socket;

  constructor(token) {
    const protocols = token ? ["realtime", `openai-insecure-api-key.${encoded(token)}`] : ["realtime"];
    this.#socket = new WebSocket(callAddress("").href.replace("http", "ws"), protocols);
    this.#socket.onopen = () => this.opened = true;
  }

  get unsent() {
    return this.#socket.bufferedAmount;
  }

  // `listener` has onMessage(text), and onClose(problem), with "" if the agent hung up.
  listen(listener) {
    this.#socket.onmessage = ({ data }) => listener.onMessage(data);
    this.#socket.onclose = (event) => listener.onClose(this.#whyClosed(event));
  }

  send(text) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(text);
  }

  close() {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #whyClosed({ code, reason }) {
    if (!this.opened) return NO_SOCKET;
    if (reason) return reason;
    return code === NORMAL_CLOSE ? "" : "The connection to the server was lost, so the call has ended.";
  }
}
