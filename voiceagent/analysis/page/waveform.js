// Zooms and scrolls a call's drawing. Only what is in view is drawn, so an hour is as quick as a minute.

const FIRST_PIXELS_A_SECOND = 40;
const MOST_PIXELS_A_SECOND = 640;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const TICK_PIXELS = 70;
const NARROWEST_CAPTION = 24;

function clockTime(seconds, decimals = 1) {
  const tenths = Math.round(seconds * 10);
  const rest = ((tenths % 600) / 10).toFixed(decimals);
  return `${Math.floor(tenths / 600)}:${rest.padStart(decimals ? 4 : 2, "0")}`;
}

class Waveform {
  constructor(frame, unitsASecond) {
    this.frame = frame;
    this.svg = frame.querySelector("svg");
    this.unitsASecond = unitsASecond;
    this.units = Number(this.svg.getAttribute("width"));
    this.tracks = [...this.svg.querySelectorAll("path[data-middle]")].map((path) => this.readTrack(path));
    this.captions = [...this.svg.querySelectorAll(":scope > svg")].map((element) => ({
      element,
      left: Number(element.getAttribute("x")),
      width: Number(element.getAttribute("width")),
    }));
    this.playhead = 0;
    this.zoomTo(FIRST_PIXELS_A_SECOND);
    frame.addEventListener("scroll", () => this.drawView());
    new ResizeObserver(() => frame.clientWidth && this.zoomBy(1)).observe(frame);
  }

  readTrack(path) {
    const heights = new Uint8Array(this.units);
    for (const [, x, height] of path.getAttribute("d").matchAll(/M(\d+) \d+v(\d+)/g)) heights[x] = height;
    return { path, heights, middle: Number(path.dataset.middle) };
  }

  get pixelsAUnit() {
    return this.pixelsASecond / this.unitsASecond;
  }

  secondsAt(clientX) {
    return (clientX - this.svg.getBoundingClientRect().left) / this.pixelsASecond;
  }

  zoomBy(factor, clientX) {
    this.zoomTo(this.pixelsASecond * factor, clientX);
  }

  // What is under the pointer stays where it is; with no pointer, the playhead or else the middle does.
  zoomTo(pixelsASecond, clientX) {
    const { frame } = this;
    const fixed = clientX === undefined ? this.pointOfInterest() : clientX - frame.getBoundingClientRect().left;
    const seconds = (frame.scrollLeft + fixed) / this.pixelsASecond || 0;
    const wholeCall = (frame.clientWidth * this.unitsASecond) / this.units;
    this.pixelsASecond = Math.max(wholeCall, Math.min(pixelsASecond, MOST_PIXELS_A_SECOND));
    this.stretch();
    frame.scrollLeft = seconds * this.pixelsASecond - fixed;
    this.drawView();
    this.drawPlayhead();
  }

  pointOfInterest() {
    return this.showsPlayhead ? this.playheadX - this.frame.scrollLeft : this.frame.clientWidth / 2;
  }

  stretch() {
    const scale = this.pixelsAUnit;
    this.svg.setAttribute("width", this.units * scale);
    this.svg.querySelector(".stretched").setAttribute("transform", `scale(${scale} 1)`);
    for (const { element, left, width } of this.captions) {
      element.setAttribute("x", left * scale);
      element.setAttribute("width", width * scale);
      element.classList.toggle("narrow", width * scale < NARROWEST_CAPTION);
    }
  }

  get playheadX() {
    return this.playhead * this.pixelsASecond;
  }

  get showsPlayhead() {
    const x = this.playheadX - this.frame.scrollLeft;
    return x >= -1 && x <= this.frame.clientWidth + 1;
  }

  movePlayhead(seconds, { follow }) {
    this.playhead = seconds;
    this.drawPlayhead();
    if (follow && !this.showsPlayhead) {
      this.frame.scrollLeft = this.playheadX - this.frame.clientWidth / 5;
      this.drawView();
    }
  }

  drawPlayhead() {
    this.svg.querySelector(".playhead").setAttribute("transform", `translate(${this.playheadX})`);
  }

  // With a screen to spare on each side, since scrolling runs ahead of its events.
  drawView() {
    const { scrollLeft, clientWidth } = this.frame;
    const first = Math.max(0, (scrollLeft - clientWidth) / this.pixelsAUnit);
    const last = Math.min(this.units, (scrollLeft + 2 * clientWidth) / this.pixelsAUnit);
    for (const track of this.tracks) this.drawTrack(track, first, last);
    this.drawTicks(first / this.unitsASecond, last / this.unitsASecond);
  }

  drawTrack({ path, heights, middle }, first, last) {
    const step = Math.ceil(1 / this.pixelsAUnit);
    let bars = "";
    for (let x = Math.floor(first / step) * step; x < last; x += step) {
      const height = Math.max(...heights.subarray(x, x + step));
      if (height > 0) bars += `M${x + step / 2} ${middle - height / 2}v${height}`;
    }
    path.setAttribute("d", bars);
    path.setAttribute("stroke-width", step);
  }

  drawTicks(from, to) {
    const step = TICK_SECONDS.find((seconds) => seconds * this.pixelsASecond >= TICK_PIXELS) ?? TICK_SECONDS.at(-1);
    let ticks = "";
    for (let count = Math.ceil(from / step); count * step < to; count++) {
      const x = count * step * this.pixelsASecond;
      ticks += `<path d="M${x} 2v14"/><text x="${x + 3}" y="12">${clockTime(count * step, step < 1 ? 1 : 0)}</text>`;
    }
    this.svg.querySelector(".ticks").innerHTML = ticks;
  }
}
