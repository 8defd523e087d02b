"""Takes what is not meant for the ear out of a stream of tokens: reasoning, code, and tool calls written as text."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

_REASONING = re.compile(r"think|thought|reason|scratch|analy|reflect|monolog|internal|^plan|rationale|^notes|^context")
_CALLING = re.compile(r"tool|function|invoke|python_tag")
# Tags whose contents are to be said: HTML, SSML, and wrappers of the answer.
_SPOKEN = re.compile(
    r"[abipqsu]|h\d|[ou]l|li|br|hr|em|strong|span|div|code|su[bp]|mark|small|t[dhr]|table|blockquote"
    r"|speak|break|emphasis|prosody|say-as|phoneme|voice|lang|emotion|spell|speed|volume"
    r"|.*(?:answer|response|reply|output|result|message|final|say|speech|text|solution).*"
)
_OPENER = (
    r"(?P<fence>```)"
    r"|(?P<header><\|(?:im_)?start\|>assistant|<\|channel\|?>final)"
    r"|<\|channel\|?>(?P<channel>analysis|commentary|thought)"
    r"|<[|｜](?!channel|(?:im_)?start\|)(?P<special>[\w ▁]+)[|｜]?>"
    r"|[<◁](?P<tag>[a-zA-Z][\w:-]*)(?:[=\s][^<>]*)?(?<!/)[>▷]"
    r"|\[(?P<square>TOOL_CALLS|TOOL_REQUEST|(?i:think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad))\]"
    r"""|(?P<json>(?:\[\s*)?\{\s*["'][^"'\n]{0,64}["']\s*:)"""
)
_UNFINISHED_OPENER = re.compile(
    r"(?:`{1,2}"
    r"|[<◁](?:[a-zA-Z|｜][^<>▷\n]{0,200})?"
    r"|<\|(?:channel|(?:im_)?start)\|?>\w*"
    r"|\[[A-Za-z_]*"
    r"""|(?:\[\s*)?\{\s*(?:["'][^"'\n]{0,64}(?:["']\s*)?)?"""
    r"|\[\s*)\Z"
)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?\Z)|[][(){}]', re.DOTALL)
_LAST_WORD = re.compile(r"\[?(?<!\w)(?P<word>[\w-]+)\Z")
_MID_SENTENCE = re.compile(r"\w[^\w.!?。！？\n]*\Z")
_LOOK_BACK = 20  # characters that show whether a sentence is beginning
_LONGEST_VALUE = 5  # words


class _Block(NamedTuple):
    kind: Literal["aside", "call", "data", "unknown"]
    closer: str  # a pattern; empty if the block ends when its brackets balance
    doubted_marker: str = ""  # if it may be mere text, which it is unless the block closes


class HiddenBlocks:
    """The result does not depend on how the tokens divide the markers. A `written` reply keeps its code and data."""

    def __init__(self, tool_names: Iterable[str] = (), written: bool = False) -> None:
        self.hid_a_call = False
        self._written = written
        self._marker = ""  # that opened the block, if it is no longer pending
        self._tool_names = list(tool_names)
        names = "|".join(map(re.escape, self._tool_names)) or "(?!)"
        self._opener = re.compile(rf"{_OPENER}|(?P<call>\[?\b(?:{names})[({{])")
        self._call_in_data = re.compile(rf"""["'](?:{names}|arguments|parameters)["']|\b(?:{names})\(""")
        self._pending = ""
        self._block: _Block | None = None
        self._shown = ""  # its last few characters
        self._said_something = False
        self._doubtful = ""

    def feed(self, text: str) -> str:
        self._pending += text
        return self._drain(ended=False)

    def flush(self) -> str:
        """An unknown tag was no aside if nothing else was said."""
        rest = self._drain(ended=True)
        return rest if self._said_something else rest + self._doubtful

    def _drain(self, ended: bool) -> str:
        visible = ""
        while True:
            if block := self._block:
                if (end := _end_of(block, self._pending, ended)) is not None:
                    visible += self._close(block, end)
                elif not ended:
                    return visible
                elif block.doubted_marker:
                    self._pending, self._block = block.doubted_marker + self._pending, None
                    visible += self._show(len(block.doubted_marker))
                else:
                    visible += self._close(block, len(self._pending))
            elif opener := self._opener.search(self._pending):
                visible += self._show(opener.start())
                visible += self._open(opener)
            else:
                return visible + self._show(len(self._pending) if ended else self._settled())

    def _open(self, opener: re.Match[str]) -> str:
        """Returns the marker itself, if it hides nothing."""
        self._block = _block_after(opener, mid_sentence=bool(_MID_SENTENCE.search(self._shown)))
        self._marker = ""
        if opener["header"] or (self._block and self._block.closer):
            self._marker, self._pending = opener[0], self._pending[len(opener[0]) :]
        elif not self._block:
            return self._show(len(opener[0]))
        return ""

    def _close(self, block: _Block, end: int) -> str:
        """Returns the block itself, if it is to be shown."""
        inside, after = self._pending[:end], self._pending[end:]
        self._block = None
        is_call = block.kind == "call" or (block.kind == "data" and bool(self._call_in_data.search(inside)))
        if self._written and block.kind in ("data", "unknown") and not (is_call and self._tool_names):
            self._pending = self._marker + self._pending
            return self._show(len(self._marker) + end)
        if block.kind == "unknown":
            if _is_a_value(re.sub(block.closer, "", inside), after):
                return ""
            self._doubtful = inside
        self.hid_a_call |= is_call
        self._pending = after
        return ""

    def _show(self, count: int) -> str:
        text, self._pending = self._pending[:count], self._pending[count:]
        self._shown = (self._shown + text)[-_LOOK_BACK:]
        self._said_something |= any(character.isalnum() for character in text)
        return text

    def _settled(self) -> int:
        """How much of the pending text cannot become a marker."""
        marker = _UNFINISHED_OPENER.search(self._pending)
        settled = marker.start() if marker else len(self._pending)
        word = _LAST_WORD.search(self._shown + self._pending, len(self._shown))
        if word and any(name.startswith(word["word"]) for name in self._tool_names):
            return min(settled, word.start() - len(self._shown))
        return settled


def _block_after(opener: re.Match[str], mid_sentence: bool) -> _Block | None:
    if opener["header"]:
        return None
    if opener["fence"]:
        return _Block("data", "```")
    if opener["json"]:
        return _Block("data", "")
    if opener["call"]:
        return _Block("call", "")
    if opener["channel"]:
        return _Block("aside", r"final<\|message\|>|<channel\|>")
    name = (opener["tag"] or opener["special"] or opener["square"]).lower()
    closer = _closer_of(opener, name)
    placeholder = opener["tag"] and mid_sentence and not name.startswith("think")  # replace <reason> with yours
    stage_direction = opener["square"] and not opener["square"].isupper()  # [thinking] Well, yes
    doubted_marker = opener[0] if placeholder or stage_direction else ""
    if _CALLING.search(name):
        return _Block("call", closer, doubted_marker)
    if _REASONING.search(name):
        return _Block("aside", closer, doubted_marker)
    # Reasoning goes by many names, but it stands between sentences.
    if opener["tag"] and not mid_sentence and not _SPOKEN.fullmatch(name):
        return _Block("unknown", closer, opener[0])
    return None


def _closer_of(opener: re.Match[str], name: str) -> str:
    if opener["square"]:
        return r"\[(?:/|END_)[A-Za-z_]+\]"
    if opener["special"] and name.endswith("begin"):  # other markers come inside it
        return rf"(?i){name.removesuffix('begin')}end[|｜]>"
    if opener["special"]:
        return r"<[|｜]?[\w /▁]+[|｜]>"
    names = r"think\w*|thoughts?" if name.startswith(("think", "thought")) else "(?!)"  # models mix these up
    return rf"(?i)[<◁]/(?:{re.escape(name)}|{names})\s*[>▷]"


def _is_a_value(inside: str, after: str) -> bool:
    """A few words that are part of a sentence, as in "<city>Paris</city> is large"."""
    stands_apart = inside.rstrip().endswith((".", "!", "?", "。")) or after.lstrip()[:1].isupper()
    return len(inside.split()) <= _LONGEST_VALUE and not stands_apart


def _end_of(block: _Block, text: str, ended: bool) -> int | None:
    if not block.closer:
        return _end_of_brackets(text)
    if not (found := re.search(block.closer, text)):
        return None
    needs_what_follows = block.kind == "unknown" and not ended and not text[found.end() :].strip()
    return None if needs_what_follows else found.end()


def _end_of_brackets(text: str) -> int | None:
    depth = 0
    for found in _STRING_OR_BRACKET.finditer(text):
        if found[0] in ("(", "[", "{"):
            depth += 1
        elif found[0] in (")", "]", "}"):
            depth -= 1
            if not depth:
                return found.end()
    return None
