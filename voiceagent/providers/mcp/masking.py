"""Takes the credentials of a server's configuration out of its results and errors."""

import itertools
import re
from collections.abc import Iterator

from voiceagent.providers.mcp.server_address import ServerAddress
from voiceagent.secret_masking import KnownSecrets, NamedValue, expand_settings, is_secret_setting, split_url

_SCRIPT = re.compile(r".+\.(py|[cm]?js|ts|sh|jar)")


class Mask:
    def __init__(self, address: ServerAddress) -> None:
        settings = (*address.headers, *address.env, *_split_command(address.command))
        named = [*split_url(address.url), *expand_settings(settings)]
        self._likely = KnownSecrets(value for name, value in named if is_secret_setting(name, value))
        self._possible = KnownSecrets(value for _, value in named)

    def result(self, text: str) -> str:
        """An ordinary argument, such as a directory, a time zone or an identifier, belongs in a result."""
        return self._likely.mask_values(text)

    def error(self, text: str) -> str:
        """An error is likelier to quote how the server was started, and can do without any of it."""
        return self._possible.mask_error_text(text)


def _split_command(command: tuple[str, ...]) -> Iterator[NamedValue]:
    """Yield each argument of `command`, named by the option that it belongs to."""
    for before, word in itertools.pairwise(command):
        option = before if before.startswith("-") and "=" not in before else ""
        if option == "-m" or _SCRIPT.fullmatch(word):  # an error that it cannot be found should name it
            continue
        if assignment := re.fullmatch(r"([\w-]+)=(.+)", word):
            yield assignment[1], assignment[2]
        if not word.startswith("-"):
            yield option, word
