"""The program's entry point."""

import sys


def main() -> None:
    """Run the command line. `grep` first asks a live process, since importing the rest takes longer than a search."""
    if sys.argv[1:2] == ["grep"]:
        from dynctx.codebase.grep.client import run_if_answered

        run_if_answered(sys.argv[2:])
    from dynctx import cli

    cli.main(prog_name="dynctx")


if __name__ == "__main__":
    main()
