"""The `stb` command. Each subcommand imports what it needs when it runs."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

import stb_env
from stb_env.errors import StbError
from stb_training._cli import benchmarking, checking, grading, playing, solving, training

USER_ERROR = 2
INTERRUPTED = 130

_LIST_FLAGS = ("--open", "--roll", "--tiles", "--points", "--totals", "--stakes", "--net-arch")

app = typer.Typer(
    help="Shut the Box for reinforcement learning, with an exact grade for every agent.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    solving.solve,
    solving.advise,
    training.train,
    grading.evaluate,
    benchmarking.benchmark,
    benchmarking.report,
    checking.check,
    playing.play,
    playing.dataset,
):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"stb-env {stb_env.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a terminal may not have every character of a name
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:] if arguments is None else arguments))


def run(arguments: Sequence[str]) -> int:
    """The exit status of the command. A user's mistake is one line and status 2."""
    command: Any = typer.main.get_command(app)
    try:
        words = _joined_lists(arguments or ["--help"])
        if words[0] == "train":
            flags = {flag for option in command.commands["train"].params for flag in option.opts}
            words = training.settings_as_set(words, flags)
        with warnings.catch_warnings(), command.make_context("stb", words) as context:
            warnings.showwarning = _show_warning
            command.invoke(context)
    except typer.Exit as stop:
        return int(stop.exit_code)
    except KeyboardInterrupt as interrupt:
        print("; ".join(["\nstb: stopped", *getattr(interrupt, "__notes__", [])]), file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = None
        return 0
    except (StbError, OSError) as error:
        return _refuse(str(error))
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class
            raise
        return _refuse(error.format_message())
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"stb: warning: {' '.join(str(message).split())}", file=sys.stderr)


def _refuse(message: str) -> int:
    print(f"stb: error: {' '.join(message.split())}", file=sys.stderr)
    return USER_ERROR


def _joined_lists(arguments: Sequence[str]) -> list[str]:
    """`--open 1 4 5 8` needs no quotes."""
    words: list[str] = []
    for word in arguments:
        continues = len(words) > 1 and words[-2] in _LIST_FLAGS
        if continues and re.fullmatch(r"[\d,+.\]][-\d,+.\] ]*|-|to|and", word):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words
