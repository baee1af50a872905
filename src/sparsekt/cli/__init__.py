"""The `sparsekt` command: arguments in, text out."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import sparsekt
from sparsekt.allocator import keep_freed_memory
from sparsekt.cli import classes, demo, experiments, figures, logs, models, serving, students
from sparsekt.cli.terminal import echo
from sparsekt.errors import InputError, naming_flags

app = typer.Typer(
    help="Knowledge tracing: from students' past answers, predict their next ones.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        echo(sparsekt.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


for panel, commands in {
    "Models": (demo.demo, models.init, models.train, models.update, models.evaluate, models.predict),
    "Decisions": (students.mastery, students.recommend, students.explain, classes.questions, classes.report),
    "Serving": (serving.serve, serving.ingest, serving.forget),
    "Logs": (logs.inspect, logs.convert, logs.fetch),
    "Experiments": (
        experiments.benchmark,
        experiments.experiment,
        experiments.sweep,
        experiments.tune,
        experiments.audit,
    ),
    "Figures": (figures.relations, figures.case_study),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        # Libraries and the compiler make many lasting objects, which need not be searched for garbage so often.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
        keep_freed_memory()
        for stream in sys.stdout, sys.stderr:  # redirected on Windows, they could not otherwise hold every id
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with naming_flags():
            app(arguments, prog_name="sparsekt")
    except (InputError, OSError) as error:  # the system's own words name the file and the cause
        echo(f"Error: {error}", err=True)
        sys.exit(2)
