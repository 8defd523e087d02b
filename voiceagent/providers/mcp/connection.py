"""Keeps one server connected, and its list of tools fresh.

A notice of a change, a closed pipe or a lost session has the tools listed again. If that fails, the connection is made
anew. Calls wait meanwhile, so a death costs only those under way. After a cancelled call the tools are listed too, as a
health check, but other calls do not wait for it.
"""

import json
import logging
import math
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn

import anyio
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from voiceagent.clock import Signal
from voiceagent.errors import BadInput, VoiceAgentError, first_leaf, log
from voiceagent.providers.mcp.channel import OVERFLOW, Channel
from voiceagent.providers.mcp.listing import Listing
from voiceagent.providers.mcp.masking import Mask
from voiceagent.providers.mcp.messages import Incoming, cause_of, listing_of, text_of
from voiceagent.providers.mcp.sdk_logs import divert_logs
from voiceagent.providers.mcp.server_address import ServerAddress
from voiceagent.providers.mcp.stdio_transport import Streams

_START_S = 60  # a runner such as npx may have to fetch the server first
_LIST_S = 30
_FRESH_LIST_S = 1  # the longest that a result waits for a list that its tool has changed
_LISTEN_AGAIN_S = 10
_SHARE_TO_RECONNECT = 0.8  # of a call's time
_MOST_PAGES = 1000
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1, 30
_BETWEEN_LISTS_S = 0.05
_LONGEST_CAUSE = 500  # characters
_SPACE_AND_CODES = re.compile(r"(?:\x1b\[[\d;]*[A-Za-z]|[\s\x00-\x1f\x7f-\x9f])+")

_server_log = logging.getLogger("voiceagent.mcp")


class ServerConnection:
    def __init__(self, address: ServerAddress, publish: Callable[[Listing], None]) -> None:
        self._address = address
        self._publish = publish
        self._mask = Mask(address)
        self._channel = Channel(address, self._log)
        self._client: Client | None = None  # while it is known to work
        self._has_worked = self._is_up = False
        self._doubted = False
        self._refusals = 0  # tries to connect that have failed
        self._cause = ""  # of the last
        self._changed = Signal()

    async def keep(self) -> NoReturn:
        """Raises only if the first try fails."""
        divert_logs(self._log)
        pause_s = _FIRST_PAUSE_S
        while True:
            try:
                await self._connect_and_follow()
            except Exception as error:
                self._client, self._cause = None, self._explained(error)
            if not self._has_worked:
                raise VoiceAgentError(f"The MCP server {self._address.name} cannot be used: {self._cause}")
            if self._is_up:
                log.warning("The MCP server %s was lost, and will be reconnected: %s", self._address.name, self._cause)
                self._is_up, pause_s = False, _FIRST_PAUSE_S
            else:
                self._refusals += 1
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            self._doubted = False
            self._changed.wake()
            with anyio.move_on_after(pause_s):  # a call does not wait for this
                await self._changed.until(lambda: self._doubted)

    async def call(self, tool: str, written: str, left_s: float) -> str:
        """After `left_s` it will be cancelled, and nobody could then tell that it was never sent."""
        arguments = _arguments(written)
        send_by = anyio.current_time() + _SHARE_TO_RECONNECT * left_s
        result = await self._send(tool, arguments, send_by) or await self._send(tool, arguments, send_by)
        if not result:
            raise VoiceAgentError(f"{self._address.name} keeps forgetting its session, so the call was not made")
        with anyio.move_on_after(_FRESH_LIST_S):
            await self._changed.until(lambda: self._client is not None)
        if result.is_error:
            raise VoiceAgentError(self._mask.error(text_of(result)) or "the tool failed")
        return self._mask.result(text_of(result))

    async def _send(self, tool: str, arguments: dict[str, Any], send_by: float) -> types.CallToolResult | None:
        """None if the server has forgotten our session. Only then is it certain not to have run the call."""
        with anyio.CancelScope(deadline=send_by) as waiting:
            client = await self._working_client()
        if waiting.cancelled_caught:
            raise VoiceAgentError(f"{self._address.name} is being reconnected, so the call was not made")
        channel = self._channel
        try:
            return await client.call_tool(tool, arguments)
        except anyio.get_cancelled_exc_class():
            self._request_listing()
            raise
        except ConnectionClosedError:
            self._doubt()
            cause = f": {OVERFLOW}" if channel.overflowed else ""
            lost = f"the connection to {self._address.name} was lost{cause}. The call may or may not have taken effect."
            raise VoiceAgentError(lost) from None
        except SessionNotFoundError:
            self._doubt()
            return None
        except Exception as error:
            raise VoiceAgentError(self._mask.error(cause_of(error))) from None

    async def _working_client(self) -> Client:
        refusals = self._refusals
        while not self._client:
            if self._refusals > refusals:
                raise VoiceAgentError(f"{self._address.name} is down, so the call was not made: {self._cause}")
            if not (self._is_up or self._doubted):
                self._doubt()  # which ends the pause between two tries
            await self._changed.wait()
        return self._client

    def _doubt(self) -> None:
        self._client = None
        self._request_listing()

    def _request_listing(self) -> None:
        self._doubted = True
        self._changed.wake()

    async def _connect_and_follow(self) -> None:
        self._channel = Channel(self._address, self._log)
        # A result that does not fit the tool's output schema is still that of a call that ran.
        client = Client(self._transport(), message_handler=self._on_message, cache=None, validate_tool_results=False)
        with anyio.fail_after(_START_S) as patience:
            async with client, anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen_for_changes, client)
                while True:
                    self._doubted = False
                    try:
                        self._publish(await self._list(client))
                    except BaseException:
                        self._client = None  # before the transport closes, which may take seconds
                        raise
                    patience.deadline = math.inf
                    self._client, self._has_worked, self._is_up = client, True, True
                    self._changed.wake()
                    await anyio.sleep(_BETWEEN_LISTS_S)  # so that calls get in, whatever the server announces
                    await self._changed.until(lambda: self._doubted)
                    patience.deadline = anyio.current_time() + _LIST_S

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Streams]:
        async with self._channel.open() as (incoming, outgoing):
            yield Incoming(incoming, self._doubt), outgoing

    async def _list(self, client: Client) -> Listing:
        if not client.server_capabilities.tools:
            raise VoiceAgentError("it offers no tools")
        tools, cursor = list[types.Tool](), None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not page.next_cursor:
                return listing_of(tools, self._address, self._mask)
            cursor = page.next_cursor
        raise VoiceAgentError(f"its list of tools goes on past {_MOST_PAGES} pages")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._doubt()

    async def _listen_for_changes(self, client: Client) -> None:
        """Since the protocol of 2026, a server announces changes only to those who ask."""
        offered = client.server_capabilities.tools
        while offered and offered.list_changed:
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    if not changes.honored.tools_list_changed:
                        return
                    self._doubt()  # of what came before
                    async for _ in changes:
                        self._doubt()
            except ListenNotSupportedError:
                return
            except SubscriptionLost:
                self._doubt()
            except MCPError as error:
                self._log(f"Changes are not announced: {cause_of(error)}")
            await anyio.sleep(_LISTEN_AGAIN_S)

    def _explained(self, raised: Exception) -> str:
        error, channel = first_leaf(raised), self._channel
        if channel.status in (401, 403):
            return f'it answered {channel.status}; give it credentials in "headers"'
        if channel.overflowed:
            cause = OVERFLOW
        elif isinstance(error, TimeoutError):
            cause = "it does not answer"
        elif isinstance(error, SessionNotFoundError):
            cause = "it has forgotten our session"
        elif channel.status >= 400:
            cause = f"it answered {channel.status}; is that the URL of its streamable HTTP endpoint?"
        elif isinstance(error, ConnectionClosedError) and self._address.command:
            cause = "it has exited"
        else:
            cause = self._mask.error(cause_of(error))[:_LONGEST_CAUSE]
        if self._has_worked:  # its output may by now quote a caller
            return cause
        last_words = _SPACE_AND_CODES.sub(" ", self._mask.error(channel.stderr)).strip()[-_LONGEST_CAUSE:]
        return f"{cause}; its last output was: {last_words}" if last_words else cause

    def _log(self, text: str) -> None:
        if _server_log.isEnabledFor(logging.DEBUG):
            _server_log.debug("%s: %s", self._address.name, self._mask.error(text))


def _arguments(written: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(written or "{}"), dict):
            json.dumps(arguments, ensure_ascii=False).encode()  # half an emoji would stop the SDK's writer
            return arguments
    raise BadInput("bad arguments: they must be a JSON object")
