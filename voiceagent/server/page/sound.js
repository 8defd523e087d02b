// A call's audio, both ways, between the server's events and the worklet.
// Silence is sent while there is no microphone. No timer drives that, so a background tab keeps its place.
import { UNREACHABLE } from "./admission.js";

const RATE = 24000;
const BLOCKS_TO_SETTLE = 100; // 2 s
const LONGEST_START_MS = 4000;

export class Sound {
  // At the device's own rate, since some versions of Firefox connect a microphone to no other.
  #context = new AudioContext({ latencyHint: "interactive" });
  #running;
  #send;
  #onLevel;
  #line;
  #source;
  #captureDelay = 0; // seconds
  #outputDelay = 0;
  #steadyBlocks = 0; // since the microphone last changed
  #item;
  #received = 0; // samples of that item
  #reported = "";
  #cutShort = false;

  // Only during a click or a key press is it allowed to play.
  constructor(send, onLevel) {
    this.#send = send;
    this.#onLevel = onLevel;
    this.#running = this.#context.resume().then(() => true, () => false);
  }

  // Gives whether it plays. With no speaker, Firefox never says.
  async start() {
    try {
      await this.#context.audioWorklet.addModule("worklet.js");
    } catch {
      throw new Error(UNREACHABLE);
    }
    const options = { channelCount: 1, channelCountMode: "explicit", processorOptions: { rate: RATE } };
    this.#line = new AudioWorkletNode(this.#context, "line", options);
    this.#line.port.onmessage = ({ data }) => data.mic ? this.#sendBlock(data) : this.#sendCut(data);
    this.#line.connect(this.#context.destination);
    const tooLate = new Promise((resolve) => setTimeout(resolve, LONGEST_START_MS, false));
    return Promise.race([this.#running, tooLate]);
  }

  // For a websocket. Over WebRTC the browser carries the audio, and only its level is wanted here.
  startStreaming() {
    this.#line.port.postMessage({ streaming: true });
  }

  listenTo(stream) {
    if (this.#source?.mediaStream === stream) return;
    this.#steadyBlocks = 0;
    this.#source?.disconnect();
    this.#source = stream && this.#context.createMediaStreamSource(stream);
    this.#source?.connect(this.#line);
    this.#captureDelay = stream?.getAudioTracks()[0].getSettings().latency ?? 0;
  }

  observe(event) {
    if (event.type === "response.output_audio.delta") this.#play(event);
    if (event.type === "voiceagent.cleared") this.#line.port.postMessage({ clears: event.clears });
    if (event.type === "response.done") this.#cutShort = event.response.status === "cancelled";
  }

  close() {
    if (this.#line) this.#line.port.onmessage = null;
    this.#context.close();
    this.#onLevel(0);
  }

  #play({ item_id: item, delta }) {
    const samples = new Int16Array(Uint8Array.from(atob(delta), (byte) => byte.charCodeAt(0)).buffer);
    if (item !== this.#item) this.#beginItem(item);
    if (samples.length) this.#line.port.postMessage({ item, offset: this.#received, samples });
    this.#received += samples.length;
    this.#cutShort = false;
  }

  #beginItem(item) {
    this.#item = item;
    this.#received = 0;
    // Firefox freezes for good if it is asked this while a device is starting.
    if (this.#steadyBlocks >= BLOCKS_TO_SETTLE) this.#outputDelay = this.#context.outputLatency ?? 0;
  }

  #sendBlock({ mic, clears, played, streaming }) {
    this.#steadyBlocks++;
    this.#onLevel(Math.max(0, ...mic) / 32768);
    if (!streaming) return;
    this.#send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(mic.buffer))) });
    const progress = `${clears}:${played}`;
    if (progress === this.#reported) return;
    this.#reported = progress;
    const delay = this.#captureDelay + this.#context.baseLatency + this.#outputDelay;
    this.#send("voiceagent.played", { clears, samples: played, delay_ms: Math.round(1000 * delay) });
  }

  #sendCut({ item, cutAt }) {
    if (!this.#cutShort) return;
    const audio_end_ms = Math.floor(cutAt * 1000 / RATE);
    this.#send("conversation.item.truncate", { item_id: item, content_index: 0, audio_end_ms });
  }
}
