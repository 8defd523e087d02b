// The microphone and the speaker on one clock: every 20 ms of capture leaves with how much has been played by then.
import { Resampler } from "./resampler.js";

const BLOCKS_A_SECOND = 50;

registerProcessor("line", class extends AudioWorkletProcessor {
  streaming = false; // until then only the level is wanted, and resampling would waste the core
  filled = 0;
  queue = []; // {item, offset, samples, next}
  clears = 0;
  played = 0; // since the last clear
  last = 0;

  constructor({ processorOptions: { rate } }) {
    super();
    this.mic = new Int16Array(rate / BLOCKS_A_SECOND);
    this.fromMicrophone = new Resampler(sampleRate, rate);
    this.toSpeaker = new Resampler(rate, sampleRate);
    this.port.onmessage = ({ data }) => {
      if (data.samples) this.queue.push({ ...data, next: 0 });
      else if (data.streaming) Object.assign(this, { streaming: true, filled: 0 });
      else this.clear(data.clears);
    };
  }

  clear(clears) {
    const [cut] = this.queue;
    if (cut) this.port.postMessage({ item: cut.item, cutAt: cut.offset + cut.next });
    Object.assign(this, { queue: [], clears, played: 0 });
  }

  nextSample() {
    const piece = this.queue[0];
    if (!piece) return this.last *= 0.95; // a fade, not a click
    this.last = piece.samples[piece.next++] / 32768;
    this.played++;
    if (piece.next === piece.samples.length) this.queue.shift();
    return this.last;
  }

  capture(sample) {
    this.mic[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
    if (this.filled < this.mic.length) return;
    this.port.postMessage({ mic: this.mic, clears: this.clears, played: this.played, streaming: this.streaming });
    this.filled = 0;
  }

  process([[input]], [[output]]) {
    if (this.streaming) this.stream(input, output);
    else for (let n = 0; n < output.length; n += 2) this.capture(input?.[n] ?? 0);
    return true;
  }

  stream(input, output) {
    for (let n = 0; n < output.length; n++) {
      while (this.toSpeaker.needsInput) this.toSpeaker.push(this.nextSample());
      output[n] = this.toSpeaker.pull();
      while (!this.fromMicrophone.needsInput) this.capture(this.fromMicrophone.pull());
      this.fromMicrophone.push(input?.[n] ?? 0);
    }
  }
});
