// A call over WebRTC: events on a data channel, and audio that the browser sends and plays by itself.
import { callAddress, request } from "./admission.js";

const GATHER_MS = 1500;
const REACH_MS = 3000; // from the answer; UDP that is blocked gives no sign
const HANDSHAKE_MS = 8000; // after that, since each lost packet costs it seconds
const DELAY_EVERY_MS = 1000;
const UNAVAILABLE = 503;

export class PeerLink {
  opened = false;
  refusal = ""; // one that a websocket would get too
  #peer;
  #channel;
  #sender;
  #speaker = new Audio();
  #hangUp = () => {};
  #early = []; // messages that came before `listen`
  #measuring;
  #totals = {};

  constructor(configuration) {
    this.#peer = new RTCPeerConnection({ ...configuration, bundlePolicy: "max-bundle" });
    this.#sender = this.#peer.addTransceiver("audio").sender;
    this.#channel = this.#peer.createDataChannel("oai-events");
    this.#channel.onmessage = ({ data }) => this.#early.push(data);
  }

  get unsent() {
    return this.#channel.bufferedAmount;
  }

  // Gives whether it has opened. If not, the server has freed its place.
  async open(token) {
    this.opened = await this.#connect(token).catch(() => false);
    if (!this.opened) await this.close();
    return this.opened;
  }

  // `listener` is as a `SocketLink`'s.
  listen(listener) {
    this.#channel.onmessage = ({ data }) => listener.onMessage(data);
    this.#channel.onclose = () => listener.onClose("");
    this.#measuring = setInterval(() => this.#reportDelay(), DELAY_EVERY_MS);
    for (const text of this.#early) listener.onMessage(text);
    if (this.#channel.readyState !== "open") listener.onClose("");
  }

  useMicrophone(stream) {
    this.#sender.replaceTrack(stream?.getAudioTracks()[0] ?? null).catch(() => {}); // the call may have ended
  }

  send(text) {
    if (this.#channel.readyState === "open") this.#channel.send(text);
  }

  async close() {
    clearInterval(this.#measuring);
    this.#channel.onmessage = this.#channel.onclose = null;
    this.#speaker.srcObject = null;
    this.#peer.close();
    await this.#hangUp(); // the packet that says so may be lost
  }

  async #connect(token) {
    const peer = this.#peer;
    await peer.setLocalDescription();
    await until(peer, "icegatheringstatechange", () => peer.iceGatheringState === "complete", GATHER_MS);
    const offer = { method: "POST", body: new Blob([peer.localDescription.sdp], { type: "application/sdp" }) };
    const answer = await request(callAddress("/calls"), token, offer);
    if (!answer.ok) {
      const { error } = await answer.json();
      if (answer.status === UNAVAILABLE) this.refusal = error.message;
      return false;
    }
    const id = answer.headers.get("location").split("/").pop();
    const evenOnLeaving = { method: "POST", keepalive: true };
    this.#hangUp = () => request(callAddress(`/calls/${id}/hangup`), token, evenOnLeaving).catch(() => {});
    await peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
    this.#speaker.srcObject = new MediaStream([peer.getReceivers()[0].track]);
    let mayPlay = true;
    this.#speaker.play().catch(() => mayPlay = false);
    const isReached = () => ["connected", "completed"].includes(peer.iceConnectionState);
    return await until(peer, "iceconnectionstatechange", isReached, REACH_MS)
      && await until(this.#channel, "open", () => this.#channel.readyState === "open", HANDSHAKE_MS)
      && mayPlay;
  }

  // The server adds the round trip, so that a latency is the listener's.
  async #reportDelay() {
    const stats = [...(await this.#peer.getStats()).values()];
    const totals = Object.assign({}, ...stats.filter(({ type }) => ["inbound-rtp", "media-playout"].includes(type)));
    const lately = (sum, count) => (totals[sum] - this.#totals[sum]) / (totals[count] - this.#totals[count]) || 0;
    const buffered = lately("jitterBufferDelay", "jitterBufferEmittedCount");
    const playing = lately("totalPlayoutDelay", "totalSamplesCount");
    const capturing = this.#sender.track?.getSettings().latency ?? 0;
    this.#totals = totals;
    const delay_ms = Math.round(1000 * (buffered + playing + capturing));
    this.send(JSON.stringify({ type: "voiceagent.delay", delay_ms }));
  }
}

// Gives whether `isSo` came true in time.
function until(target, eventName, isSo, ms) {
  return new Promise((resolve) => {
    const check = () => isSo() && resolve(true);
    target.addEventListener(eventName, check);
    setTimeout(resolve, ms, false);
    check();
  });
}
