// One call's player: the audio, its controls and keys, and the turn that is sounding.

const LEAD_SECONDS = 0.3; // a turn is played from just before its onset
const REDRAW_MS = 50; // on every frame, a long call would keep a core busy
const WHEEL_PIXELS_TO_DOUBLE = 200;

// From "75", "1:15" or "0:01:15". NaN for anything else.
function parseTime(text) {
  if (!/^\d+(:\d+){0,2}(\.\d*)?$/.test(text.trim())) return NaN;
  return text.split(":").reduce((seconds, part) => seconds * 60 + Number(part), 0);
}

class Player {
  constructor(call) {
    const element = call.querySelector(".player");
    this.audio = element.querySelector("audio");
    this.slider = element.querySelector("[type=range]");
    this.field = element.querySelector(".time");
    this.button = element.querySelector(".toggle");
    this.turns = [...call.querySelectorAll("article")];
    this.seconds = Number(this.slider.max);
    this.waveform = new Waveform(element.querySelector(".timeline"), Number(element.dataset.unitsASecond));
    this.audio.preload = "metadata";
    this.listen(call);
  }

  listen(call) {
    const { audio, field, slider, waveform } = this;
    audio.addEventListener("play", () => this.animate());
    audio.addEventListener("pause", () => this.show({ follow: false }));
    audio.addEventListener("error", () => this.button.replaceWith("This browser cannot play Opus in WebM."));
    slider.addEventListener("input", () => this.seek(Number(slider.value)));
    field.addEventListener("focus", () => field.select());
    field.addEventListener("change", () => this.goToTypedTime());
    call.addEventListener("click", (event) => this.onClick(event));
    call.addEventListener("keydown", (event) => this.onKey(event));
    waveform.frame.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
  }

  toggle() {
    if (this.audio.paused) this.play();
    else this.audio.pause();
  }

  zoomIn() {
    this.waveform.zoomBy(2);
  }

  zoomOut() {
    this.waveform.zoomBy(1 / 2);
  }

  fit() {
    this.waveform.zoomTo(0);
  }

  play() {
    this.audio.play().catch(() => {}); // a pause may overtake it, and an error has its own event
  }

  seek(seconds) {
    this.audio.currentTime = Math.max(0, Math.min(seconds, this.seconds));
    this.show({ follow: true });
  }

  seekJustBefore(seconds) {
    this.seek(seconds - LEAD_SECONDS);
  }

  goToTypedTime() {
    const seconds = parseTime(this.field.value);
    this.field.setCustomValidity(Number.isNaN(seconds) ? "Write it as minutes:seconds, such as 12:30." : "");
    if (this.field.reportValidity()) this.seek(seconds);
  }

  // The last turn that has begun, or is just about to.
  get turn() {
    const now = this.audio.currentTime + LEAD_SECONDS + 0.01;
    return this.turns.findLast((turn) => Number(turn.dataset.start) <= now);
  }

  // Among those that the filter shows.
  stepToTurn(direction) {
    const place = this.turns.indexOf(this.turn);
    const ahead = direction > 0 ? this.turns.slice(place + 1) : this.turns.slice(0, Math.max(0, place)).reverse();
    const turn = ahead.find((other) => !other.hidden);
    if (!turn) return;
    this.seekJustBefore(Number(turn.dataset.start));
    turn.focus({ preventScroll: true });
    turn.scrollIntoView();
  }

  onClick({ target, clientX }) {
    const { do: action, play } = target.closest("button")?.dataset ?? {};
    const captioned = target.closest("[data-turn]");
    if (action) {
      this[action]();
    } else if (play) {
      this.seekJustBefore(Number(play));
      this.play();
    } else if (captioned) {
      const turn = document.getElementById(captioned.dataset.turn);
      this.seekJustBefore(Number(turn.dataset.start));
      this.play();
      turn.scrollIntoView({ block: "nearest" });
    } else if (target.closest(".timeline svg")) {
      this.seek(this.waveform.secondsAt(clientX));
    }
  }

  onKey(event) {
    const { target, key } = event;
    const isTheBrowsers = event.ctrlKey || event.metaKey || event.altKey;
    const isTheControls = target.matches(key === " " ? "button, summary, select" : ".time, select");
    const action = this.keys(event)[key];
    if (isTheBrowsers || isTheControls || !action) return;
    event.preventDefault();
    action();
  }

  keys({ target, shiftKey }) {
    const move = (seconds) => () => this.seek(this.audio.currentTime + seconds);
    const step = shiftKey ? 0.1 : 5;
    const anywhere = {
      " ": () => this.toggle(),
      ArrowLeft: move(-step),
      ArrowRight: move(step),
      "+": () => this.zoomIn(),
      "=": () => this.zoomIn(),
      "-": () => this.zoomOut(),
      0: () => this.fit(),
      n: () => this.stepToTurn(1),
      p: () => this.stepToTurn(-1),
    };
    // Elsewhere these scroll the page.
    const inThePlayer = { PageUp: move(60), PageDown: move(-60), Home: move(-Infinity), End: move(Infinity) };
    return target.closest(".player") ? { ...anywhere, ...inThePlayer } : anywhere;
  }

  // A pinch on a trackpad comes as this too.
  onWheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.waveform.zoomBy(2 ** (-event.deltaY / WHEEL_PIXELS_TO_DOUBLE), event.clientX);
  }

  // Whoever has scrolled away from the playhead is not pulled back.
  animate() {
    clearTimeout(this.nextRedraw);
    this.show({ follow: this.waveform.showsPlayhead });
    if (!this.audio.paused) this.nextRedraw = setTimeout(() => this.animate(), REDRAW_MS);
  }

  show({ follow }) {
    const { currentTime, paused } = this.audio;
    this.waveform.movePlayhead(currentTime, { follow });
    this.slider.value = currentTime;
    this.slider.setAttribute("aria-valuetext", clockTime(currentTime));
    if (document.activeElement !== this.field) this.field.value = clockTime(currentTime);
    const name = paused ? "Play" : "Pause";
    if (this.button.textContent !== name) this.button.textContent = name;
    this.highlight(paused ? undefined : this.turn);
  }

  highlight(turn) {
    if (turn === this.highlighted) return;
    this.highlighted?.classList.remove("on");
    turn?.classList.add("on");
    this.highlighted = turn;
  }
}
