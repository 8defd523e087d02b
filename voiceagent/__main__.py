"""The entry point of the `voiceagent` command."""

import signal


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # during the imports, Ctrl-C exits with no traceback
    from voiceagent import cli

    cli.main()


if __name__ == "__main__":
    main()
