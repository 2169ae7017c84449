"""The `shepherd-ls` command."""

from __future__ import annotations

import gc
import sys


def serve() -> None:
    from shepherd_ls import server

    server.serve()


def main() -> None:
    arguments = sys.argv[1:]
    if sys.platform == "win32":
        print(
            "shepherd-ls needs a Linux or macOS kernel for its jail. On Windows, install and run "
            "it inside WSL 2: https://learn.microsoft.com/windows/wsl/install",
            file=sys.stderr,
        )
        sys.exit(2)
    gc.set_threshold(50_000)  # Imports are most of a short command, and they leave no garbage.
    if arguments in (["serve"], ["serve", "--stdio"]):  # An editor waits, so skip the parser.
        serve()
        return
    from shepherd_ls.cli.dispatch import dispatch

    status = dispatch(arguments, serve)
    gc.freeze()  # Spares the exit a sweep of every module.
    sys.exit(status)


if __name__ == "__main__":
    main()
