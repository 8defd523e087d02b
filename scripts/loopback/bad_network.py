"""An ASGI wrapper that sends each WebRTC call through a UDP relay on loopback, which loses and delays packets."""

import asyncio
import random
import re
import socket
import threading

from starlette.requests import Request

_CANDIDATE = re.compile(rb"a=candidate:.*\r\n")
_FIRST_HOST = re.compile(rb"(a=candidate:\S+ 1 udp \d+) ([\d.]+) (\d+) typ host")


class BadNetwork:
    """Each way, it drops the share `loss` at random, and holds each other packet for up to `jitter_ms`.

    It has a thread of its own, so that the app's work adds no delay.
    """

    def __init__(self, app, loss=0.0, jitter_ms=0, seed=0):
        self.loss, self._jitter_s = loss, jitter_ms / 1000
        self.passed = self.dropped = 0
        self._app = app
        self._chance = random.Random(seed)
        self._sockets = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for each in self._sockets:
            each.close()

    async def __call__(self, scope, receive, send):
        """Each side is told of no address but the relay's."""
        if not scope.get("path", "").endswith("/v1/realtime/calls"):
            return await self._app(scope, receive, send)
        offer = _CANDIDATE.sub(b"", await Request(scope, receive).body())

        async def receive_offer():
            return {"type": "http.request", "body": offer}

        async def send_answer(message):
            if "headers" in message:
                message["headers"] = [header for header in message["headers"] if header[0] != b"content-length"]
            elif host := _FIRST_HOST.search(message["body"]):
                port = self._relay_to((host[2].decode(), int(host[3])))
                message["body"] = _CANDIDATE.sub(b"%s 127.0.0.1 %d typ host\r\n" % (host[1], port), message["body"])
            await send(message)

        await self._app(scope, receive_offer, send_answer)

    def _relay_to(self, server):
        front, backs = self._socket(), {}

        def from_caller():
            data, caller = front.recvfrom(2048)
            if caller not in backs:
                backs[caller] = back = self._socket()
                self._loop.add_reader(back, lambda: self._pass(front, back.recv(2048), caller))
            self._pass(backs[caller], data, server)

        self._loop.call_soon_threadsafe(self._loop.add_reader, front, from_caller)
        return front.getsockname()[1]

    def _socket(self):
        self._sockets.append(made := socket.socket(type=socket.SOCK_DGRAM))
        made.bind(("127.0.0.1", 0))
        return made

    def _pass(self, out, data, address):
        if self._chance.random() < self.loss:
            self.dropped += 1
        else:
            self.passed += 1
            self._loop.call_later(self._chance.uniform(0, self._jitter_s), out.sendto, data, address)
