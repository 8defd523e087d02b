"""Failures that a user can act on. Each message names the cause and, where there is one, the fix."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from voiceagent.secret_masking import KnownSecrets, find_exception_secrets

log = logging.getLogger("voiceagent")


class VoiceAgentError(Exception):
    """A device, a provider or the disk failed."""


class BadInput(VoiceAgentError):
    """A file, a setting or a name that the user gave cannot be used."""


class Busy(VoiceAgentError):
    """A provider is overloaded, and may have said for how long."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Refused(VoiceAgentError):
    """A provider turned this request down, and would again."""


class WrongKey(Refused):
    """It would turn down every other request too."""


class Gone(Refused):
    """It does not have the model or the voice that the profile names."""


class Invalid(Refused):
    """It might take the request if that were written otherwise."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail  # in the server's words


class RequestFailed(VoiceAgentError):
    """Every try at a provider has failed, and a `Notice` has said so. The conversation goes on."""


class ToolFailed(VoiceAgentError):
    """A tool raised. The message is the LLM's result, with secrets masked."""


def first_leaf(error: BaseException) -> BaseException:
    """The failure itself, out of the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@contextmanager
def ungrouped() -> Iterator[None]:
    """Around task groups: callers should not have to know that there are tasks."""
    try:
        yield
    except BaseExceptionGroup as group:
        failure = first_leaf(group)
        context = failure.__context__
        try:
            raise failure
        finally:
            failure.__context__ = context  # raising it here has made the group its context


def get_exception_message(error: BaseException) -> str:
    """Return `str(error)`, or an empty string if its `__str__` raises."""
    with suppress(Exception):
        return str(error).encode(errors="replace").decode()  # a lone surrogate could not be recorded
    return ""


def describe_exception(error: BaseException) -> str:
    """Return the type and message of `error`, or of the first exception in a group."""
    error = first_leaf(error)
    return f"{type(error).__name__}: {get_exception_message(error)}".removesuffix(": ")


def log_mistake(where: str, error: BaseException) -> KnownSecrets:
    """Log the traceback of `error` with its secrets masked, and return those secrets for masking other text.

    A `VoiceAgentError` names its cause, and is not logged. No record has `exc_info`, which handlers print unmasked.
    """
    secrets = find_exception_secrets(error)
    if not isinstance(error, VoiceAgentError):
        masked = secrets.mask_error_text("".join(traceback.format_exception(error)).rstrip())
        log.error(f"{where} raised an exception.\n{masked}")
    return secrets
