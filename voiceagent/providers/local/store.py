"""Finds a model in a folder or on the Hugging Face hub, and keeps what is converted from it.

Whatever was fetched once is found again without the network, even after the cache directory has been moved or copied.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from voiceagent.errors import BadInput
from voiceagent.providers.local.damage import note_made
from voiceagent.providers.local.hub import CONVERTED_SHARE, Choose, check_room, download, folder_of, relocate_file

log = logging.getLogger(__name__)

_DOWNLOADS = "downloads"
_MANAGED_DIRECTORY = re.compile(rf"{_DOWNLOADS}|[\w-]+-[0-9a-f]{{16}}")  # or that of a conversion


def cache_folder() -> Path:
    return Path(os.environ.get("VOICEAGENT_CACHE") or platformdirs.user_cache_dir("voiceagent"))


def locate(setting: str, name: str, choose: Choose, wanted: str, variant: str = "") -> list[Path]:
    """The chosen files of a local file, a folder or a hub repository, as local paths."""
    path = Path(name).expanduser()
    if path.exists():
        folder = path if path.is_dir() else path.parent
        offered = [str(file.relative_to(folder)) for file in path.glob("*")] or [path.name]
        files = [folder / file for file in choose(sorted(offered))]
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and path.suffix not in (".gguf", ".onnx"):
        files = _download(setting, name, choose, variant)
        for file in files:
            note_made(folder_of(file, _downloads()))
    else:
        raise BadInput(f"{setting}: {name!r} is not a file, a folder or a hub name such as owner/model")
    if not files:
        raise BadInput(f"{setting}: {name!r} does not hold {wanted}")
    if missing := [file for file in files if not file.is_file()]:
        raise BadInput(f"{setting}: {missing[0]} is missing")
    return files


def converted(kind: str, source: Path, convert: Callable[[Path], None], resumes: bool = False) -> Path:
    """The folder that `convert` fills from `source`: once, and again if a file of it is lost or changes its size.

    If it `resumes`, it finds what an earlier try left.
    """
    stat = source.stat()
    candidates = [cache_folder() / f"{kind}-{key}" for key in _list_conversion_keys(source.resolve(), stat)]
    target = next(filter(Path.is_dir, candidates), candidates[0])
    if not _is_whole(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "converting.lock"):
            if not _is_whole(target):  # another process may have got there first
                shutil.rmtree(target, ignore_errors=True)
                draft = target.with_suffix(".unfinished")
                if not resumes:
                    shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir(exist_ok=True)
                written = sum(_sizes(draft).values())
                check_room(draft.parent, CONVERTED_SHARE * stat.st_size - written, f"Converting {source.name}")
                convert(draft)
                target.with_suffix(".sizes").write_text(json.dumps(_sizes(draft)))
                draft.rename(target)
    note_made(target)
    return target


def _list_conversion_keys(source: Path, stat: os.stat_result) -> list[str]:
    """Return the keys that a conversion of `source` may be stored under. The first is for a new one.

    A file that this module has written never changes, so its key has neither the cache's path nor a time.
    Version 0.1 used both, with the cache's path at that time, which its indexes record.
    """
    root = cache_folder().resolve()
    relative_path = source.relative_to(root) if source.is_relative_to(root) else None
    if relative_path is None or not _MANAGED_DIRECTORY.fullmatch(relative_path.parts[0]):
        return [_digest(source, stat.st_size, stat.st_mtime_ns)]
    roots = {root}
    for index in root.glob("hub-*.json"):
        for file in _read_index(index):
            roots |= {parent.parent.resolve() for parent in file.parents if parent.name == _DOWNLOADS}
    older_keys = [_digest(root / relative_path, stat.st_size, stat.st_mtime_ns) for root in sorted(roots)]
    return [_digest(relative_path.as_posix(), stat.st_size), *older_keys]


def _read_index(index: Path) -> list[Path]:
    """Return the paths that a model's files were downloaded to, or none if `index` is missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        return [Path(file) for file in read_json(index)]
    return []


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8-sig"))


def _is_whole(folder: Path) -> bool:
    try:
        expected = dict(read_json(folder.with_suffix(".sizes")))
    except OSError, ValueError, TypeError:
        expected = {}  # an earlier release kept no sizes
    return folder.is_dir() and expected.items() <= _sizes(folder).items()


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir()}


def _download(setting: str, repository: str, choose: Choose, variant: str) -> list[Path]:
    index = cache_folder() / f"hub-{_digest(setting, repository, variant)}.json"
    files = [relocate_file(file, repository, _downloads()) for file in _read_index(index)]
    if files and all(file.is_file() for file in files):
        return files

    log.info("Fetching %s", variant or repository)
    files = download(setting, repository, choose, _downloads())
    if files:
        index.parent.mkdir(parents=True, exist_ok=True)
        index.write_text(json.dumps([str(file) for file in files]))
    return files


def _downloads() -> Path:
    return cache_folder() / _DOWNLOADS


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(tuple(map(str, parts))).encode()).hexdigest()[:16]
