"""Downloads from the Hugging Face hub. Its client's own cache starts an interrupted file again, and ours goes on."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from voiceagent.errors import BadInput, VoiceAgentError

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

type Choose = Callable[[list[str]], list[str]]  # picks the files to use out of those that a model offers

CONVERTED_SHARE = 0.35  # of the original weights' size
_HUB_PREFIX = "models--"
_MAX_METADATA_TIMEOUT_S = 3600  # mirrors advise a huge HF_HUB_ETAG_TIMEOUT, which overflows the system's poll()


def download(setting: str, repository: str, choose: Choose, folder: Path) -> list[Path]:
    import huggingface_hub
    from huggingface_hub.errors import HfHubHTTPError

    logging.getLogger("huggingface_hub.utils._http").addFilter(_is_not_token_reminder)
    try:
        names = choose(huggingface_hub.list_repo_files(repository))
        cached = [huggingface_hub.try_to_load_from_cache(repository, name) for name in names]
        if all(isinstance(file, str) for file in cached):  # another program has fetched them
            return [Path(str(file)) for file in cached]
        return _fetch(repository, names, folder)
    except VoiceAgentError:
        raise
    except Exception as error:
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        if status in (401, 403, 404):
            raise BadInput(
                f"{setting}: {repository!r} is no folder here, and the hub has no such model or refuses it"
                f" (HTTP {status}). Check the name; a gated model needs HF_TOKEN."
            ) from error
        raise VoiceAgentError(
            f"{setting}: could not download {repository!r}: {error}. The first start needs the network, and the"
            f" next goes on from here; or point {setting} at a folder."
        ) from error


def _is_not_token_reminder(record: logging.LogRecord) -> bool:
    """Reject the warning that the hub sends to every anonymous client. Public models need no token."""
    return "unauthenticated requests" not in record.getMessage()


def relocate_file(file: Path, repository: str, downloads: Path) -> Path:
    """Return the current path of a file of `repository` that was downloaded to `file`. Its cache may have moved."""
    for parent in file.parents:
        if parent.parts[-3:] == (downloads.name, *repository.split("/")):
            return downloads / repository / file.relative_to(parent)
        if parent.name.startswith(_HUB_PREFIX) and not file.is_file():
            from huggingface_hub import constants

            return Path(constants.HF_HUB_CACHE, file.relative_to(parent.parent))
    return file


def folder_of(file: Path, downloads: Path) -> Path:
    """The folder of the repository that a downloaded file came from."""
    if file.is_relative_to(downloads):
        return downloads.joinpath(*file.relative_to(downloads).parts[:2])
    return next((folder for folder in file.parents if folder.name.startswith(_HUB_PREFIX)), file.parent)


def check_room(folder: Path, needed: float, what: str, variable: str = "VOICEAGENT_CACHE") -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise VoiceAgentError(
            f"{what} needs {needed / 1e9:.1f} GB in {folder}, and {free / 1e9:.1f} GB is free."
            f" Make room, or set {variable} to a folder on another disk; `--profile small` needs less."
        )


def _fetch(repository: str, names: list[str], downloads: Path) -> list[Path]:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    timeout_s = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_METADATA_TIMEOUT_S)
    about = {name: get_hf_file_metadata(hf_hub_url(repository, name), timeout=timeout_s) for name in names}
    commit = about[names[0]].commit_hash or "main"  # so that no file is finished with a later version's bytes
    # Whoever has said where the hub's models go gets them there, laid out so that other programs find them.
    variable = next((variable for variable in ("HF_HUB_CACHE", "HF_HOME") if os.environ.get(variable)), None)
    in_hub_cache = Path(constants.HF_HUB_CACHE, _HUB_PREFIX + repository.replace("/", "--"))
    folder = in_hub_cache if variable else downloads / repository
    version = folder / "snapshots" / commit if variable else folder / commit
    files = {name: version / name for name in names}
    if not all(file.resolve().is_relative_to(folder.resolve()) for file in files.values()):
        raise VoiceAgentError(f"{repository!r} names a file outside its own folder")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "downloading.lock"):
        sizes = {name: about[name].size or 0 for name in names if not files[name].exists()}
        needed = sum(size - _size(_part(files[name])) for name, size in sizes.items())
        needed += round(CONVERTED_SHARE * sizes.get("model.safetensors", 0))
        check_room(folder, needed, repository, variable or "VOICEAGENT_CACHE")
        for name in sizes:
            files[name].parent.mkdir(parents=True, exist_ok=True)
            with _part(files[name]).open("ab") as part:
                url = hf_hub_url(repository, name, revision=commit)
                form = {"headers": build_hf_headers(), "displayed_filename": name}
                http_get(url, part, resume_size=part.tell(), expected_size=about[name].size, **form)  # type: ignore[arg-type]
            _part(files[name]).rename(files[name])
        if variable:
            (folder / "refs").mkdir(exist_ok=True)
            (folder / "refs" / "main").write_text(commit)
    return list(files.values())


def _part(file: Path) -> Path:
    return file.with_name(f"{file.name}.part")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
