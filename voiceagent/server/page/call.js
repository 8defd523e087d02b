// One call, from asking to be let in to hanging up. It shows nothing itself.
import { admittedToken, iceConfiguration } from "./admission.js";
import { Connection } from "./connection.js";
import { Microphone } from "./microphone.js";
import { NoSound } from "./no-sound.js";
import { PeerLink } from "./peer-link.js";
import { SocketLink } from "./socket-link.js";
import { Sound } from "./sound.js";

const INSECURE = "Browsers give the microphone and live audio only to https pages and to localhost.";
const NO_SPEAKER = "The browser cannot play sound, so this call is in writing. Check the speaker.";
const PHASE_AFTER = {
  "session.created": "listening",
  "response.created": "thinking",
  "response.output_audio.delta": "speaking",
  "output_audio_buffer.started": "speaking",
  "response.done": "listening",
};

export class Call {
  phase = "connecting"; // or asking, for the microphone; waiting, in line; one of the above; or ended
  place = 0; // in line
  stalled = false;
  route = ""; // websocket; or webrtc, and then direct or relay
  microphone = new Microphone(() => this.#useMicrophone());
  #listener;
  #sound;
  #peer; // while WebRTC is tried or in use
  #connection;
  #typed = Promise.withResolvers();
  #early = []; // events that wait for the session; null once it exists
  #sendNow = (type, fields) => this.#connection?.send(type, fields);

  // `listener` has onEvent(event), onChange(), onMicrophone(), onLevel(level), and onEnd(error), if there was one.
  constructor(listener) {
    this.#listener = listener;
    this.#sound = isSecureContext ? new Sound(this.#sendNow, listener.onLevel) : null;
  }

  get isConnected() {
    return this.isLive || this.phase === "waiting";
  }

  get isLive() {
    return Object.values(PHASE_AFTER).includes(this.phase);
  }

  // With a `deviceId` of null, the microphone is not asked for.
  async start(tokens, deviceId) {
    try {
      const token = await admittedToken(tokens);
      if (this.phase !== "ended") await this.#startSound();
      if (this.phase !== "ended" && deviceId !== null) await this.#askForMicrophone(deviceId);
      if (this.phase !== "ended") await this.#connect(token);
    } catch (error) {
      this.end(error);
    }
  }

  // The server echoes `id` in the item that it adds, or in the error that refuses it.
  type(id, text) {
    this.#typed.resolve();
    const item = { id, type: "message", role: "user", content: [{ type: "input_text", text }] };
    this.#send("conversation.item.create", { event_id: id, item });
    this.#send("response.create"); // it interrupts a reply that is under way
  }

  press(key) {
    this.#send("voiceagent.key", { key });
  }

  end(error) {
    if (this.phase === "ended") return;
    this.phase = "ended";
    (this.#connection ?? this.#peer)?.close();
    this.microphone.close();
    this.#sound?.close();
    this.#listener.onEnd(error);
  }

  async #startSound() {
    const plays = await this.#sound?.start();
    if (plays || this.phase === "ended") return;
    this.#sound?.close();
    this.#sound = new NoSound(this.#sendNow);
    this.microphone.ruleOut(isSecureContext ? NO_SPEAKER : INSECURE);
  }

  // The browser's question may never be answered, so a typed message goes ahead without it.
  async #askForMicrophone(deviceId) {
    this.#change({ phase: "asking" });
    await Promise.race([this.microphone.open(deviceId), this.#typed.promise]);
  }

  #useMicrophone() {
    this.#sound.listenTo(this.microphone.stream);
    this.#peer?.useMicrophone(this.microphone.stream);
    this.#listener.onMicrophone();
  }

  async #connect(token) {
    this.#change({ phase: "connecting" });
    if (this.#sound instanceof Sound) await this.#tryWebRtc(token);
    if (this.phase === "ended") return;
    if (!this.#peer) this.#sound.startStreaming();
    this.#change({ route: this.#peer ? "webrtc" : "websocket" });
    this.#connection = new Connection(this.#peer ?? new SocketLink(token), {
      onEvent: (event) => this.#receive(event),
      onStall: (stalled) => this.#change({ stalled }),
      onClose: (problem) => this.end(problem ? new Error(problem) : null),
    });
    this.#connection.start();
  }

  async #tryWebRtc(token) {
    const configuration = await iceConfiguration(token);
    if (!configuration || this.phase === "ended") return;
    try {
      this.#peer = new PeerLink(configuration);
    } catch {
      return; // a browser may refuse a TURN server's address, or have WebRTC switched off
    }
    this.#peer.useMicrophone(this.microphone.stream);
    if (await this.#peer.open(token)) return;
    if (this.#peer.refusal) throw new Error(this.#peer.refusal);
    this.#peer = null;
  }

  #send(type, fields) {
    if (this.#early) this.#early.push([type, fields]);
    else this.#sendNow(type, fields);
  }

  #receive(event) {
    this.#sound.observe(event);
    this.#listener.onEvent(event);
    if (event.type === "session.created") {
      for (const [type, fields] of this.#early) this.#sendNow(type, fields);
      this.#early = null;
    }
    if (event.type === "voiceagent.waiting") {
      this.#change({ phase: event.position ? "waiting" : "listening", place: event.position });
    } else if (event.type === "voiceagent.network") {
      if (event.path !== this.route) this.#change({ route: event.path });
    } else if (event.type in PHASE_AFTER) {
      this.#change({ phase: PHASE_AFTER[event.type] });
    }
  }

  #change(fields) {
    Object.assign(this, fields);
    this.#listener.onChange();
  }
}
