"""A server on a thread of its own, and ways to look at the call page."""

import contextlib
import json
import os
import shutil
import threading

import pytest
from anyio.from_thread import start_blocking_portal
from loopback import served
from loopback.bad_network import BadNetwork
from loopback.coturn import running_coturn
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount
from websockets.sync.client import connect

from voiceagent.server import App

# Notes the microphone's tracks, what the page sent, and how loud its last block was.
SPY = """
window.tracks = [];
window.sent = {};
const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
if (open) navigator.mediaDevices.getUserMedia = async (wanted) => {
  await window.beforeOpening?.();
  const stream = await open(wanted);
  tracks.push(...stream.getTracks());
  return stream;
};
for (const { prototype } of [WebSocket, RTCDataChannel]) {
  const send = prototype.send;
  prototype.send = function (text) {
    const { type, audio } = JSON.parse(text);
    sent[type] = (sent[type] ?? 0) + 1;
    if (audio) window.silent = /^A*$/.test(audio);
    send.call(this, text);
  };
}
const replaceTrack = RTCRtpSender.prototype.replaceTrack;
RTCRtpSender.prototype.replaceTrack = function (track) {
  window.sender = this;
  return replaceTrack.call(this, track);
};
"""

# Each visible element that has words of its own: its markup, its colour, and the colour behind it.
_COLOURS = """() => {
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const hasWords = (element) => [...element.childNodes].some((node) => node.nodeValue?.trim());
  const pseudos = (element) => ["::before", "::after", ...element.placeholder ? ["::placeholder"] : []];
  return [...document.body.querySelectorAll("*")]
    .filter((element) => element.checkVisibility() && (hasWords(element) || element.matches("input, textarea, select")))
    .flatMap((element) => [null, ...pseudos(element)].map((pseudo) => {
      const { color, opacity } = getComputedStyle(element, pseudo);
      return [element.outerHTML.slice(0, 60), color, behind(element), opacity];
    }));
}"""


class PageServer:
    """The app is mounted under a prefix, which no address in the page may skip."""

    def __init__(self, agent, record=None, loss=0):
        app = App(agent, record=record)
        self._exits = contextlib.ExitStack()
        site = Starlette(routes=[Mount("/voice", self._exits.enter_context(BadNetwork(app, loss)) if loss else app)])
        self._portal = self._exits.enter_context(start_blocking_portal())
        serving = self._portal.wrap_async_context_manager(served.serving(site, app.lifespan))
        self.url = f"{self._exits.enter_context(serving)}/voice/"

    @contextlib.contextmanager
    def frozen(self):
        blocked, thaw = threading.Event(), threading.Event()

        def block():
            blocked.set()
            thaw.wait()

        self._portal.start_task_soon(block)
        blocked.wait()
        try:
            yield
        finally:
            thaw.set()

    def stop(self):
        self._exits.close()


def turn_server():
    if not shutil.which("turnserver"):
        assert not os.environ.get("CI"), "CI must install coturn"
        pytest.skip("needs coturn's turnserver on PATH")
    return running_coturn()


@contextlib.contextmanager
def other_caller(url, until):
    with connect(f"ws{url[4:]}v1/realtime?voiceagent=1", proxy=None, max_queue=None) as socket:
        while json.loads(socket.recv(30))["type"] != until:
            pass
        yield


def start(page, state="listening"):
    page.click("#call")
    expect(page.locator("#state")).to_have_text(state)


def say(page, text):
    page.fill("#text", text)
    page.press("#text", "Enter")


def faint_texts(page):
    """Those with a contrast under 4.5:1, light or dark."""
    faint = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for element, ink, paper, opacity in page.evaluate(_COLOURS):
            darker, lighter = sorted(map(_luminance, (ink, paper)))
            if (lighter + 0.05) / (darker + 0.05) < 4.5 or opacity != "1":
                faint.add((scheme, element))
    return faint


def _luminance(colour):
    """As WCAG defines it, of an opaque `rgb(...)`."""
    channels = (int(channel) / 255 for channel in colour.removeprefix("rgb(").removesuffix(")").split(","))
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
