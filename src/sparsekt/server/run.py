"""Starting the server."""

import os
import socket
from importlib.util import find_spec
from typing import Any

from sparsekt.errors import InputError
from sparsekt.files import PathLike

TOKEN = "SPARSEKT_TOKEN"
_MODEL, _DEVICE = "SPARSEKT_SERVED_MODEL", "SPARSEKT_SERVED_DEVICE"  # how workers learn what to load


def serve(
    model: PathLike, host: str = "127.0.0.1", port: int = 8000, workers: int = 1, device: str | None = None
) -> None:
    """Serve a model file until interrupted. If SPARSEKT_TOKEN is set, requests must bring it as a bearer token."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("Serving needs the `serve` extra. In the project's folder: pip install '.[serve]'")
    if os.environ.get(TOKEN) == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a value, or unset it to serve without a token.")
    import uvicorn

    from sparsekt.tracing.tracer import load

    # Fail here, with a message, rather than in each worker.
    load(model, device)
    socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    os.environ.update({_MODEL: os.fspath(model), _DEVICE: device or "auto"})
    uvicorn.run(f"{__name__}:_worker", factory=True, host=host, port=port, workers=workers, access_log=False)


def _worker() -> Any:
    import torch

    from sparsekt.server.app import create_app
    from sparsekt.tracing.tracer import load

    torch.set_num_threads(1)  # a request is too small to share out; workers are what use more cores
    return create_app(load(os.environ[_MODEL], os.environ[_DEVICE]), os.environ.get(TOKEN))
