"""The commands of a running service: `serve`, and `ingest` and `forget` for its store."""

from typing import Annotated, Any

import typer

import sparsekt
from sparsekt.cli.options import Code, Device, Json, LogPath, ModelPath
from sparsekt.cli.reading import load_log, with_reading_options
from sparsekt.cli.terminal import show


def _store(text: str) -> Any:
    return typer.Option(metavar="URL", envvar="SPARSEKT_STORE", help=f"{text}: sqlite:///FILE or postgresql://...")


def serve(
    model: ModelPath,
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; one for each core at most.")] = 1,
    store: Annotated[str | None, _store("Keep students' answers here")] = None,
    cache_mb: Annotated[int, typer.Option(min=1, help="Megabytes of live students in each worker.")] = 256,
    code: Code = None,
    device: Device = None,
) -> None:
    """Answer over HTTP. If SPARSEKT_TOKEN is set, requests must bring it as a bearer token."""
    sparsekt.serve(model, host, port, workers, device, code=code, store=store, cache_mb=cache_mb)


@with_reading_options
def ingest(
    log: LogPath,
    store: Annotated[str, _store("The store, which is made if need be")],
    reading: dict[str, Any],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="HEADER", help="A further column, for a model of your own.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Load a past log into a server's store. No answer is stored twice."""
    counts = sparsekt.ingest(load_log(log, reading), store, keep=keep or ())
    show(as_json, counts._asdict(), f"Stored {counts.stored:,} answers; {counts.duplicates:,} were there already")


def forget(model: ModelPath, store: Annotated[str, _store("The store")], as_json: Json = False) -> None:
    """Remove the students who were deleted from a store from the model's record of seen answers."""
    count = sparsekt.forget(model, store)
    show(as_json, {"answers": count}, f"Removed {count:,} answers from {model}.seen")
