"""What the commands' parsers share."""

import argparse
import contextlib
import json
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from rollpack._run.programs import CommandError


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            prog=f"rollpack {command}".strip(),
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}; see {self.prog} --help")

    def add_security(self) -> None:
        """Adds --keys and --insecure, which set `security` in the form that the programs take."""
        self.set_defaults(security="secure")
        either = self.add_mutually_exclusive_group()
        either.add_argument(
            "--keys",
            dest="security",
            metavar="DIR",
            type=lambda text: f"keys:{path_of(text)}",
            default=argparse.SUPPRESS,
            help="encrypt and authenticate, with the keys that `rollpack keygen` made",
        )
        either.add_argument(
            "--insecure",
            dest="security",
            action="store_const",
            const="insecure",
            default=argparse.SUPPRESS,
            help="allow an address beyond loopback, with no encryption or authentication",
        )

    def add_metrics(self) -> None:
        self.add_argument(
            "--metrics",
            metavar="ADDRESS",
            type=host_and_port,
            help="offer metrics to Prometheus at HOST:PORT, or at a PORT of 127.0.0.1",
        )

    def add_config(self, preset: str, override: str, unless: str = "") -> None:
        """Adds CONFIG [KEY=VALUE ...]. `preset` and `override` are examples for the help.

        `unless` says when CONFIG may be left out.
        """
        text = f"a TOML file, or a preset such as {preset}"
        if unless:
            self.add_argument("config", metavar="CONFIG", nargs="?", help=f"{text}; {unless}")
        else:
            self.add_argument("config", metavar="CONFIG", help=text)
        self.add_overrides(override)

    def add_saved_policy(self) -> None:
        self.add_argument("run", metavar="RUN", help="a run folder, a policy file or a checkpoint")

    def add_overrides(self, example: str) -> None:
        self.add_argument(
            "overrides", metavar="KEY=VALUE", nargs="*", default=[], help=f"such as {example}"
        )


def number(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise argparse.ArgumentTypeError(
            f"expected a number from {least:g} to {most:g}, got {text!r}"
        )

    return parse


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 2^31, got {text!r}")
    return int(text)


def host_and_port(text: str) -> tuple[str, int]:
    form = r"(?:(?:tcp|http)://)?(?:(?:\[([^]]+)\]|([^:/]*)):)?([0-9]{1,5})(?:/|/metrics)?"
    if not (found := re.fullmatch(form, text)) or int(found[3]) > 65535:
        raise argparse.ArgumentTypeError(f"expected HOST:PORT or PORT, got {text!r}")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def path_of(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def python(text: str) -> Path:
    if (found := shutil.which(path_of(text))) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a program, such as env/bin/python")
    # Not resolved: following its symlink would lead out of a virtual environment.
    return Path(found).absolute()


def new_file(text: str) -> Path:
    path = path_of(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in an existing folder")
    return path


def picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .png, .svg or .pdf")
    return new_file(text)


def video(text: str) -> Path:
    if Path(text).suffix.lower() not in (".mp4", ".gif"):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .mp4 or .gif")
    return new_file(text)


def write_json(path: Path | None, report: object) -> None:
    if path:
        path.write_text(json.dumps(report, indent=2) + "\n")


Command = Callable[[Parser, list[str]], None]


def dispatch(parser: Parser, arguments: list[str], commands: Mapping[str, Command]) -> None:
    # argparse's own subcommands cannot mix flags with KEY=VALUE arguments.
    parser.add_argument("command", metavar="COMMAND", choices=commands, help="one of those below")
    parser.epilog = "\n".join(f"  {name:10}{run.__doc__}" for name, run in commands.items())
    name = parser.parse_args(arguments[:1]).command
    path = " ".join([*parser.prog.split()[1:], name])
    commands[name](Parser(path, commands[name].__doc__), arguments[1:])
