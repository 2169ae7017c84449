"""The `shepherd-ls` command."""

from __future__ import annotations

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
    if arguments in (["serve"], ["serve", "--stdio"]):  # An editor waits, so skip the parser.
        serve()
        return
    from shepherd_ls.cli.dispatch import dispatch

    sys.exit(dispatch(arguments, serve))


if __name__ == "__main__":
    main()
