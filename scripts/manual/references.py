"""The pages whose second part is made from the source."""

from manual import api_reference, command_reference, event_reference, setting_reference

PAGES = {
    "api.md": api_reference,
    "commands.md": command_reference,
    "event-reference.md": event_reference,
    "settings.md": setting_reference,
}
_MARK = "<!-- The rest is made from the source by scripts/write_references.py. -->"


def current(page: str, markdown: str) -> str:
    introduction = markdown.partition(_MARK)[0].rstrip()
    return "\n\n".join([introduction, _MARK, *filter(None, PAGES[page].paragraphs())]) + "\n"
