"""Lets an LLM that can do so at no cost read each reply, new tools, and the user's words as they come."""

import anyio

from voiceagent import events as ev
from voiceagent.core.graph import Extension, Graph
from voiceagent.providers.chain import describe_provider_error
from voiceagent.providers.protocols import Prefills, Providers, every_llm


class ReadAhead(Extension):
    def __init__(self, providers: Providers, graph: Graph, tools: tuple[ev.Tool, ...]) -> None:
        """`tools` were read when it loaded."""
        self._known_tools = tools
        self._usual = providers.llm
        self._llms = every_llm(providers)
        self._graph = graph
        self._replying = False  # or drafting

    def observe(self, event: ev.Event) -> None:
        match event:
            case ev.DraftStarted():
                self._replying = True
            case ev.DraftDropped() | ev.ReplyEnded(ending="hung_up"):
                self._replying = False
            case ev.ReplyEnded():
                self._replying = False
                self._graph.tasks.start_soon(self._read_history)
            case ev.ToolsOffered(tools=tools) if tools != self._known_tools:
                self._known_tools = tools
                self._graph.tasks.start_soon(self._read, self._usual, None)
            case ev.Transcript(final=False, text=text) if not self._replying:
                self._graph.tasks.start_soon(self._read, self._usual, text)

    async def _read_history(self) -> None:
        """A fallback reads it too, or it would have all of it to read when it is needed."""
        for llm in self._llms:
            await self._read(llm, None)

    async def _read(self, llm: object, partial: str | None) -> None:
        if self._replying or not isinstance(llm, Prefills):  # a reply's request is already on its way
            return
        graph = self._graph
        try:
            with anyio.fail_after(graph.profile.llm.timeout_s):
                await llm.prefill(graph.history.prompt(partial), graph.toolbox.tools)
        except Exception as error:
            text = f"The LLM could not read ahead: {describe_provider_error(error) or 'too slow'}"
            graph.dispatcher.submit(ev.Notice(anyio.current_time(), "warning", "llm", text))
