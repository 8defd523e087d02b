// Opens one call at a time. The address names the call or the turn, so links and the Back button work.

const players = new Map();
let openCall;

function showCall(call) {
  if (call === openCall) return;
  if (openCall) {
    openCall.hidden = true;
    players.get(openCall)?.audio.pause();
    document.getElementById(`row-of-${openCall.id}`).ariaCurrent = null;
  }
  openCall = call;
  call.hidden = false;
  document.getElementById(`row-of-${call.id}`).ariaCurrent = "true";
  if (call.querySelector(".player") && !players.has(call)) players.set(call, new Player(call));
}

function filterTurns(call, kind) {
  call.querySelector(".filter select").value = kind;
  for (const turn of call.querySelectorAll("article")) {
    turn.hidden = kind !== "" && !turn.dataset.kinds.split(" ").includes(kind);
  }
}

function goTo(hash) {
  const target = hash === "#open-call" ? openCall : document.getElementById(hash.slice(1));
  if (!target) return;
  const call = target.closest(".call");
  if (call) showCall(call);
  if (target.matches("article")) {
    if (target.hidden) filterTurns(call, "");
    players.get(call)?.seekJustBefore(Number(target.dataset.start));
  }
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: call ? "start" : "center" });
}

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filter select")) filterTurns(target.closest(".call"), target.value);
});
// A link to where the address already points fires no hashchange.
document.addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash !== location.hash) return;
  event.preventDefault();
  goTo(location.hash);
});
addEventListener("hashchange", () => goTo(location.hash));

showCall(document.querySelector(".call"));
if (location.hash) goTo(location.hash);
