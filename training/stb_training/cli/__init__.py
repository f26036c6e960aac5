"""The `stb` command: its subcommands, their help, and how errors become exit statuses.

Subcommands import heavy libraries only when they run, so that `--help` is quick. A subcommand's
docstring is its help text, and ends with a paragraph of `Examples:`.
"""

import inspect
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, NoReturn

import gymnasium
import typer

import stb_env
from stb_env.utils.checks import printable
from stb_training.cli import (
    advise,
    benchmark,
    check,
    dataset,
    evaluate,
    export,
    play,
    report,
    solve,
    train,
)

USER_ERROR = 2
INTERRUPTED = 130
BROKEN_PIPE = 141  # what a shell reports for a program that SIGPIPE has ended

_LIST_FLAGS = ("--open", "--roll", "--tiles", "--points", "--totals", "--stakes", "--net-arch")


def _help_list(title: str, names: list[str]) -> str:
    """Formats names as a paragraph of help, in lines that do not break at a hyphen."""
    lines = re.findall(r"\S.{0,72}(?=\s|$)", ", ".join(names))
    return "\n  ".join([f"\b\n{title}:", *lines])


_GAMES = _help_list("Games (--env)", [id for id in gymnasium.registry if "ShutTheBox" in id])
_CONFIG_FILES = Path(str(resources.files("stb_configs"))).glob("*/*.yaml")
_CONFIGS = _help_list(
    "Shipped configs", sorted(path.stem for path in _CONFIG_FILES if path.parent.name != "suites")
)

app = typer.Typer(
    epilog=_GAMES,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command, _epilog in (
    (solve.solve, _GAMES),
    (advise.advise, _GAMES),
    (train.train, f"{_GAMES}\n\n{_CONFIGS}"),
    (evaluate.evaluate, _GAMES),
    (benchmark.benchmark, None),
    (report.report, None),
    (check.check, None),
    (play.play, _GAMES),
    (dataset.dataset, _GAMES),
    (export.export, _GAMES),
):
    # Typer does not rewrap a paragraph that starts with \b.
    _help = inspect.cleandoc(_command.__doc__ or "").replace("Examples:", "\b\nExamples:")
    app.command(help=_help, short_help=_help.partition("\n")[0], epilog=_epilog)(_command)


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
    """Shut the Box for reinforcement learning, with an exact grade for every agent.

    \b
    Examples:
      stb train dqn --steps 1e5
      stb train ppo --env ShutTheBoxMatch-v0 --opponents fewest-tiles
      stb evaluate runs/dqn
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs the command and exits the process with its status."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A terminal's encoding may lack some characters.
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:] if arguments is None else arguments)
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # Python would fail on it again as it exits, and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs the command and returns its exit status. Bad input prints one line and returns 2."""
    command: Any = typer.main.get_command(app)
    if str(Path.cwd()) not in sys.path:  # for module:function
        sys.path.append(str(Path.cwd()))
    try:
        words = _join_list_values(arguments or ["--help"])
        if words[0] == "train":
            flags = {flag for option in command.commands["train"].params for flag in option.opts}
            words = train.settings_as_set(words, flags)
        with warnings.catch_warnings(), command.make_context("stb", words) as context:
            warnings.showwarning = lambda message, *_, **__: _print_line("warning", str(message))
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt as interrupt:
        print("; ".join(["\nstb: stopped", *getattr(interrupt, "__notes__", [])]), file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # The reader of the output, such as `head`, has closed the pipe.
        return BROKEN_PIPE
    except SystemExit as stop:
        if stop.code:
            raise
        _print_line("error", "your code called sys.exit before the command had finished")
        return USER_ERROR
    except (stb_env.StbError, OSError) as error:
        _print_line("error", str(error))
        for note in getattr(error, "__notes__", []):
            print(printable(note), file=sys.stderr)
        return USER_ERROR
    except Exception as error:
        # Older versions of Typer have no public base class for usage errors.
        if not hasattr(error, "format_message"):
            raise
        message = error.format_message()
        if "{env}" in " ".join(arguments) and "--" not in arguments:
            message += ". To run a script, put -- before its command"
        _print_line("error", message)
        return USER_ERROR
    return 0


def _print_line(kind: str, message: str) -> None:
    """Prints a message on one line, escaping any control characters in names that it quotes."""
    print(f"stb: {kind}: {printable(' '.join(message.split()))}", file=sys.stderr)


def _join_list_values(arguments: Sequence[str]) -> list[str]:
    """Joins the words of a list into one argument, so that `--open 1 4 5 8` needs no quotes."""
    words: list[str] = []
    for word in arguments:
        follows_list_value = len(words) > 1 and words[-2] in _LIST_FLAGS and "--" not in words
        if follows_list_value and re.fullmatch(r"[\d,+.\]][-\d,+.\] ]*|-", word):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words
