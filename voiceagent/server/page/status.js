// Shows where the call stands, and the controls that fit.
import { byId, setShown, setText } from "./elements.js";
import { offerKeypad } from "./keypad.js";

const WORDS = {
  idle: "ready",
  asking: "asking for the microphone",
  stalled: "no answer",
  deaf: "microphone off",
};
const ROUTES = {
  websocket: "over a websocket",
  webrtc: "over WebRTC",
  direct: "over WebRTC, direct",
  relay: "over WebRTC, relayed",
};

// `call` is null between calls.
export function showStatus(call) {
  const state = stateOf(call);
  document.body.dataset.state = state;
  setText(byId("state"), state === "waiting" ? `number ${call.place} in line` : WORDS[state] ?? state);
  setText(byId("route"), ROUTES[call?.route] ?? "");
  setText(byId("call"), call ? "Hang up" : "Start talking");
  offerKeypad(Boolean(call?.isLive));
  showMute(call);
}

// In few steps, since each change is a repaint, and local models need the cores.
export function showLevel(level) {
  byId("orb").style.setProperty("--level", Math.sqrt(level).toFixed(1));
}

function stateOf(call) {
  if (!call) return "idle";
  if (call.stalled) return "stalled";
  if (call.phase !== "listening") return call.phase;
  if (!call.microphone.stream) return "deaf";
  return call.microphone.muted ? "muted" : "listening";
}

function showMute(call) {
  const isOff = !call?.microphone.stream || call.microphone.muted;
  setShown(byId("mute"), Boolean(call?.isConnected));
  setText(byId("mute"), isOff ? "Unmute" : "Mute");
  byId("mute").classList.toggle("off", isOff);
}
