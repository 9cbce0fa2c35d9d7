"""The command vitest-nccl, as the wheel installs it."""

from __future__ import annotations

import os
import signal
import sys

from .node import describe_start


def main() -> None:
    command, variables = describe_start("cli/main.js", dict(os.environ))
    # Python ignores these, and the program that replaces it would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], [*command, *sys.argv[1:]], variables)


if __name__ == "__main__":
    main()
