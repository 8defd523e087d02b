// Puts the page's controls and a call together.
import { TokenError } from "./admission.js";
import { Call } from "./call.js";
import { putBackUnsent, setUpComposer, settleMessages } from "./composer.js";
import { byId, setShown } from "./elements.js";
import { setUpKeypad } from "./keypad.js";
import { chosenMicrophone, listMicrophones, setUpMicrophoneMenu } from "./microphone-menu.js";
import { clearProblem, clearProblems, showProblem } from "./problems.js";
import { showLevel, showStatus } from "./status.js";
import { tokensInAddress } from "./token.js";
import { Transcript } from "./transcript.js";

let tokens = tokensInAddress();
let call = null;
let transcript = null;

function startCall(deviceId) {
  setShown(byId("admission"), false);
  clearProblems();
  transcript = new Transcript();
  call = new Call({ onEvent, onChange, onMicrophone, onLevel: showLevel, onEnd });
  call.start(tokens, deviceId);
  showStatus(call);
}

function onEvent(event) {
  settleMessages(event);
  transcript.show(event);
  const error = event.error ?? event.response?.status_details?.error;
  if (error) showProblem("turn", error.message ?? `The reply failed: ${error.code}.`);
  if (event.type === "input_audio_buffer.committed") clearProblem("turn");
}

function onChange() {
  showStatus(call);
  if (call.stalled) showProblem("server", "The server is not answering. Wait a moment, or hang up and call again.");
  else clearProblem("server");
}

function onMicrophone() {
  showStatus(call);
  listMicrophones();
  if (call.microphone.trouble) showProblem("microphone", `${call.microphone.trouble} You can still type.`);
  else clearProblem("microphone");
}

function onEnd(error) {
  call = null;
  putBackUnsent();
  transcript.end();
  showStatus(null);
  clearProblems();
  if (error) showProblem("server", error.message);
  if (error instanceof TokenError) {
    setShown(byId("admission"), true);
    byId("token").focus();
    byId("token").select();
  }
}

byId("call").onclick = () => call ? call.end() : startCall(chosenMicrophone());

byId("mute").onclick = () => {
  const { microphone } = call;
  if (microphone.stream) return microphone.setMuted(!microphone.muted);
  microphone.setMuted(false);
  microphone.open(chosenMicrophone());
};

byId("token").oninput = () => tokens = [byId("token").value.trim()];

byId("admission").onsubmit = (event) => {
  event.preventDefault();
  startCall(chosenMicrophone());
};

window.onpagehide = () => call?.end(); // or the server may keep its place until it notices

window.onhashchange = () => {
  if (!tokensInAddress().length) return;
  tokens = tokensInAddress();
  setShown(byId("admission"), false);
  if (!call) clearProblems();
};

setUpComposer((id, text) => {
  if (!call) startCall(null);
  call.type(id, text);
});

setUpKeypad((key) => {
  call.press(key);
  transcript.addKey(key);
});

setUpMicrophoneMenu(() => {
  if (call?.isConnected) call.microphone.open(chosenMicrophone());
});
