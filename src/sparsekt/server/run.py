"""Starting the server."""

import ipaddress
import os
import socket
import sys
from multiprocessing import current_process
from pathlib import Path

from sparsekt.errors import InputError, option, require_extra
from sparsekt.files import PathLike

TOKEN = "SPARSEKT_TOKEN"
_UNGUARDED = 86  # the exit code of a new process in which importing the main script called `serve` again
_NEEDED = "fastapi", "uvicorn", "fastapi_offline", "httptools", "cachetools", "prometheus_client"


def serve(
    model: PathLike,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    device: str | None = None,
    *,
    code: str | None = None,
    store: PathLike | None = None,
    cache_mb: int = 256,
) -> None:
    """Serve a model file over HTTP until interrupted. It may be called inside an event loop, as in a notebook.

    Replacing the file puts the new model live. If SPARSEKT_TOKEN is set, requests must bring it as a bearer token.

    Args:
        model: The model file.
        host: The address to listen on. The default can be reached from this machine only.
        port: The port to listen on.
        workers: How many processes serve. For more than one, a script needs `if __name__ == "__main__":`.
        device: "cpu", "cuda" or the like. By default the CPU, with a GPU for large jobs.
        code: For a model of your own, its "file.py:Class" or entry point.
        store: Where to keep students' answers: "sqlite:///answers.db" or "postgresql://...". It is made if need be.
        cache_mb: The megabytes of stored students that each worker keeps live.

    Raises:
        InputError: If the model cannot be loaded, the token is empty, a store would be open to other machines
            without a token, a main guard is missing, or the `serve` extra is not installed.
        OSError: If the port is taken, or the store cannot be reached.

    >>> sparsekt.serve("model.skt", port=8080, store="sqlite:///answers.db")  # doctest: +SKIP
    """
    if getattr(current_process(), "_inheriting", False):
        sys.exit(_UNGUARDED)
    require_extra("serve", *_NEEDED)
    if os.environ.get(TOKEN) == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a value, or unset it to serve without a token.")
    if store is not None and TOKEN not in os.environ and not _is_loopback(host):
        raise InputError(
            f"With {option('host', host)}, anybody who can reach this machine could read and delete students' "
            f"answers. Set {TOKEN} to a secret that requests must bring."
        )
    if cache_mb < 1:
        raise InputError(f"{option('cache_mb')} must be at least 1.")
    from sparsekt.api.tracer import load
    from sparsekt.server.app import Storage
    from sparsekt.server.models import ModelFile
    from sparsekt.server.workers import Worker, serve_here, serve_in_workers

    # Fail here, with a message, rather than in each worker.
    tracer = load(model, device, model=code, seen=False)
    socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    storage = None if store is None else Storage.prepared(os.fspath(store), tracer, cache_mb)
    del tracer
    worker = Worker(ModelFile(str(Path(model).absolute()), device, code), os.environ.get(TOKEN), storage)
    if workers > 1:
        serve_in_workers(worker, host, port, workers, _UNGUARDED)
    else:
        serve_here(worker, host, port)


def _is_loopback(host: str) -> bool:
    """A name other than localhost may come to mean any address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
