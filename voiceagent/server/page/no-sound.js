// Stands in for `Sound` where a browser cannot play it: the agent writes its replies.
export class NoSound {
  #send;
  #clears = 0;
  #samples = 0;

  constructor(send) {
    this.#send = send;
  }

  startStreaming() {}

  listenTo() {}

  observe(event) {
    if (event.type === "session.created") {
      this.#send("session.update", { session: { output_modalities: ["text"] } });
    } else if (event.type === "voiceagent.cleared") {
      this.#clears = event.clears;
      this.#samples = 0;
    } else if (event.type === "response.output_audio.delta") {
      // A greeting may have begun as speech, and its words come only as it is played.
      this.#samples += atob(event.delta).length / 2;
      this.#send("voiceagent.played", { clears: this.#clears, samples: this.#samples, delay_ms: 0 });
    }
  }

  close() {}
}
