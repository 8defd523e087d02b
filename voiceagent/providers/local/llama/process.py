"""llama.cpp's server in a process of its own, on loopback with a throwaway key.

Loading a model holds the interpreter's lock for seconds, in which no audio could move. The child is this same file.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any, NamedTuple

# OpenMP's threads wait for one another awake. When another program takes one's core, the other then spins through
# its whole time slice, and a token takes ten times as long. This many spins cost nothing on an idle machine.
_ENVIRONMENT = {"GOMP_SPINCOUNT": "100", "KMP_BLOCKTIME": "0"}
_ENVIRONMENT["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # a gigabyte loads and reads faster in large pages
KILLED_EXIT_CODE = -9  # SIGKILL, which the signal module lacks on Windows


class Layout(NamedTuple):
    model: str
    draft_model: str  # a file, "ngram" or nothing
    slots: int
    context_tokens: int  # of each slot
    threads: int
    saved_prompts: str  # a folder


class Process:
    """One child process. A thread resolves `address` when it has loaded, and `exit_code` when it has been reaped."""

    def __init__(self, layout: Layout) -> None:
        self.key = secrets.token_urlsafe()
        self.address = Future[str]()  # empty if the model cannot be loaded
        self.exit_code = Future[int]()
        command = [sys.executable, "-P", __file__]
        environment = _ENVIRONMENT | dict(os.environ)
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace", env=environment
        )
        Thread(target=self._watch_child, args=[layout], daemon=True).start()

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self.exit_code.result()

    def _watch_child(self, layout: Layout) -> None:
        stdin, stdout = self._child.stdin, self._child.stdout
        assert stdin and stdout
        with suppress(OSError), stdin, stdout:  # the child may exit before it has read its layout
            print(json.dumps([self.key, layout]), file=stdin, flush=True)
            for line in stdout:
                if line.startswith("http://") and not self.address.done():
                    self.address.set_result(line.strip())
        self.exit_code.set_result(self._child.wait())
        if not self.address.done():
            self.address.set_result("")


def describe_exit(exit_code: int) -> str:
    """Return a predicate such as "exited with status 1". A negative `exit_code` is the number of a signal."""
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    hint = " (SIGKILL, as when memory runs out)" if exit_code == KILLED_EXIT_CODE else ""
    return f"was killed by signal {-exit_code}{hint}"


def _parameters(llama: Any, key: str, layout: Layout) -> Any:
    params = llama.CommonParams()
    params.model.path = layout.model
    params.n_parallel, params.n_ctx = layout.slots, layout.slots * layout.context_tokens
    params.cache_ram_mib, params.slot_save_path = 0, layout.saved_prompts + os.sep
    params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE  # mapped, it would stay beside its repacked copy
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = layout.threads
    params.n_ubatch = 128  # larger ones only take more memory
    params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED  # on a CPU it is slower
    params.enable_reasoning = 0
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = -1
    kinds, draft = llama.common_speculative_type, params.speculative.draft
    if layout.draft_model == "ngram":
        params.speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    elif layout.draft_model:
        params.speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_DRAFT_SIMPLE]
        draft.mparams.path = layout.draft_model
        draft.cpuparams.n_threads = draft.cpuparams_batch.n_threads = layout.threads
    return params


def _serve() -> None:
    """Until standard input closes, as it does however the parent ends. Signals are the parent's to handle."""
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP"):  # Windows has no SIGHUP
            signal.signal(number, signal.SIG_IGN)
    import xllamacpp

    key, layout = json.loads(input())
    try:
        server = xllamacpp.Server(_parameters(xllamacpp, key, Layout(*layout)))
        print(server.listening_address, flush=True)  # noqa: T201
    except RuntimeError, BrokenPipeError:
        os._exit(1)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    _serve()
