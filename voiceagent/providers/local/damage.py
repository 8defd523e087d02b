"""Says what to delete when a model does not load. An engine's own error seldom names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from voiceagent.errors import BadInput, VoiceAgentError

_made: ContextVar[list[Path]] = ContextVar("made")


def note_made(folder: Path) -> None:
    """The model that is being loaded uses this folder, which is downloaded or converted again if it is deleted."""
    made = _made.get([])
    if folder not in made:
        made.append(folder)


@contextmanager
def explaining_damage(setting: str, name: str) -> Iterator[list[Path]]:
    """Around the loading of a model. Gives the folders that it has used so far."""
    made: list[Path] = []
    token = _made.set(made)
    try:
        yield made
    except VoiceAgentError, ImportError, MemoryError:
        raise
    except Exception as error:  # each engine has its own ways of rejecting a damaged file
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            raise  # the disk is at fault
        cause = f"{setting}: {name!r} is damaged, or is another kind of model: {str(error).rstrip('.')}"
        raise BadInput(f"{cause}. {remedy(name, made)}") from error
    finally:
        _made.reset(token)


def remedy(name: str, made: list[Path]) -> str:
    replace = f"Replace {name} with a whole copy."
    if not made:
        return replace
    delete = f"Delete {' and '.join(map(str, made))}; the next start makes what is missing again."
    return f"{delete} If that does not help: {replace}" if Path(name).expanduser().exists() else delete
