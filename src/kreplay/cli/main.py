"""The entry point of `kreplay`: finds the command, and turns any error into one line or JSON, with an exit status."""

import gc
import io
import json
import os
import signal
import sys
import time
import traceback
from importlib import import_module
from typing import NoReturn

import click

from kreplay.model import text
from kreplay.model.errors import InternalError, KreplayError, UsageError, as_internal
from kreplay.model.payloads import printable

# A fixture is many small objects with no cycles. At the default rate, garbage collection doubles the time to read one.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_SHOW_TRACEBACK = "KREPLAY_TRACEBACK"
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # what a shell reports for SIGINT and SIGPIPE
_CLEAN_UP_SECONDS = 2  # a second signal within this time is ignored, so that it does not leave a build behind
_RUN_BUILDS = ("replay", "show", "shrink", "diff", "shadow", "library")

# Each command is the module of that name in this package, imported only when it runs.
TASKS = {
    "Get started": {
        "demo": "Watch an incident go from crash to verified fix.",
        "doctor": "Say before any incident whether a service will replay.",
    },
    "Record a service": {
        "run": "Run a service and record it.",
        "sidecar": "Collect what services record, and store a fixture for each failure.",
        "tap": "Copy the recorder into a folder, for a service with no kreplay.",
        "capture": "Make a fixture from a running service, or from a topic.",
    },
    "Understand an incident": {
        "list": "Show the incidents in a store.",
        "find": "Find past messages in a service's archive.",
        "inspect": "Show what a fixture holds.",
        "show": "Show the recorded outputs.",
        "replay": "Run one build against a fixture.",
        "debug": "Replay in a debugger, and stop at the failure.",
        "shrink": "Reduce a fixture to the messages that matter.",
    },
    "Check a fix": {
        "diff": "Check a fix against the incident and variants of it.",
        "shadow": "Try a build on a service's archived or live traffic, producing nothing.",
        "job": "Print a Kubernetes Job that runs diff or shadow on two images.",
        "library": "Keep incidents as regression tests, and run them.",
    },
    "Share a fixture": {
        "redact": "Copy a fixture with pseudonyms in place of personal data.",
        "export": "Write a fixture as JSON Lines.",
        "verify": "Check that a fixture is whole and unchanged.",
    },
    "Replay for a team or an agent": {
        "worker": "Answer triggers with replays.",
        "replays": "Create, submit, follow and review the replays that workers run.",
        "serve": "Serve Studio and the REST API.",
        "mcp": "Serve these commands to a coding agent.",
    },
    "Maintain a store": {
        "prune": "Remove old fixtures, by age or size.",
        "delete": "Remove an incident with its results.",
        "rekey": "Encrypt a store with its newest key.",
    },
}
COMMANDS = {name: summary for commands in TASKS.values() for name, summary in commands.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"kreplay.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        """Left to click, a closed pipe would exit with 1 like a verdict, and an EOFError would pass for Ctrl-C."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os._exit(_BROKEN_PIPE)
        except EOFError as error:
            raise _as_internal_error(error) from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """One section with no blank lines, so that a script which reads click's usual layout finds every command."""
        width = max(map(len, COMMANDS))
        with formatter.section("Commands"):
            for task, commands in TASKS.items():
                formatter.write(f" {click.style(task, bold=True)}\n")
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="\b\nExample:\n  kreplay run -- python service.py\n  kreplay list\n  kreplay replay ID",
)
@click.version_option(package_name="kreplay")
@click.pass_context
def kreplay(context: click.Context) -> None:
    """A flight recorder for Kafka services. Every option also reads KREPLAY_<OPTION> from the environment."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


class _Signalled(KeyboardInterrupt):
    """Ends a command as Ctrl-C does, so that it stops its builds and removes their folders."""


def _interrupt_on_signals() -> None:
    cleaning_up_until = 0.0

    def interrupt(number: int, _frame: object) -> None:
        nonlocal cleaning_up_until
        if time.monotonic() >= cleaning_up_until:
            cleaning_up_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise _Signalled(128 + number)  # the exit status

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under `nohup`
            signal.signal(number, interrupt)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "t", "yes", "y", "on")  # as click reads a flag


def _wants_json() -> bool:
    """Read from the raw arguments, since the error may have come before click parsed them."""
    own = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    return "--json" in own or _is_set("KREPLAY_JSON")


def _fail(error: KreplayError) -> NoReturn:
    if _wants_json():
        click.echo(json.dumps({"error": text.well_formed(error.as_json())}))
    else:
        click.echo(printable(f"kreplay: {error.message.rstrip('.')}. {error.hint}".rstrip()), err=True)
    sys.exit(error.exit_status)


def _as_internal_error(error: BaseException) -> InternalError:
    if _is_set(_SHOW_TRACEBACK):
        traceback.print_exception(error)
    return as_internal(error)


def main() -> NoReturn:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=text.SPELL_OUT)  # the terminal's encoding may lack a character
    if sys.argv[1:] and sys.argv[1] in _RUN_BUILDS:
        _interrupt_on_signals()
    try:
        status = kreplay.main(prog_name="kreplay", standalone_mode=False)
        sys.stdout.flush()
    except KreplayError as error:
        _fail(error)
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        _fail(UsageError(error.format_message(), f"See `{context.command_path if context else 'kreplay'} --help`."))
    except (click.Abort, KeyboardInterrupt) as error:
        cause = error.__cause__ or error
        sys.exit(cause.args[0] if isinstance(cause, _Signalled) else _INTERRUPTED)
    except BrokenPipeError:
        os._exit(_BROKEN_PIPE)
    except SystemExit:
        raise
    except BaseException as error:  # a panic in a Rust library is no Exception
        _fail(_as_internal_error(error))
    sys.exit(status or 0)
