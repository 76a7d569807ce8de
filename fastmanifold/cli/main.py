"""The command line's arguments. Heavy imports wait until a command runs, so help is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import fastmanifold


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, OSError, MemoryError) as error:
        print(f"fastmanifold: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastmanifold", description=fastmanifold.__doc__)
    parser.add_argument("--version", action="version", version=fastmanifold.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    summary = "run every method on an S-curve, print their times and save a picture"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument("--n", type=int, default=5000, help="points (default: %(default)s)")
    demo.add_argument(
        "-o", "--output", type=Path, default=Path("fastmanifold-demo.png"),
        help="the picture (default: %(default)s)",
    )  # fmt: skip
    demo.set_defaults(run=_demo)
    return parser


def _demo(options: argparse.Namespace) -> None:
    from fastmanifold.cli.demo import run_demo

    run_demo(options.n, options.output)
