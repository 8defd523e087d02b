"""Fails, and says why, if the engines have no wheels for this interpreter."""

import platform
import sys
import sysconfig

REQUIRED_VERSION = (3, 14)  # must match `requires-python` and .python-version
OLDEST_MACOS = 14


def objection():
    if sys.version_info[:2] != REQUIRED_VERSION:
        return "it is Python {}.{}".format(*sys.version_info[:2])
    if sys.platform == "darwin" and platform.machine() != "arm64":
        return "it is built for Intel Macs, for which onnxruntime has no current release"
    if sys.platform == "darwin" and int(platform.mac_ver()[0].partition(".")[0]) < OLDEST_MACOS:
        return f"onnxruntime needs macOS {OLDEST_MACOS} or newer"
    if sys.platform == "win32" and sysconfig.get_platform() != "win-amd64":
        return "it is not built for x64, and on Windows the LLM and the voice have no other wheels"
    return None


if __name__ == "__main__":
    print(objection() or "")
    sys.exit(bool(objection()))
