# Sourced by run and test. `launch WORDS...` hands over to launch.py, and `prepare [EXTRAS]` only makes .venv current.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

launch() {
  local python
  for python in "$root/.venv/bin/python" python3 python python3.14 py; do
    # A name on PATH may be only a stub, as pyenv and Windows leave them. The import needs 3.7, as launch.py does.
    if "$python" -S -c "import contextvars" >/dev/null 2>&1; then
      exec "$python" "$root/scripts/launch.py" "$@"
    fi
  done
  echo "error: voiceagent needs Python 3.14, and none on PATH will do." >&2
  exit 1
}

prepare() {
  (launch prepare "$@")
}
