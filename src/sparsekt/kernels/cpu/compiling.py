"""Compiling with Numba, and keeping the machine code on disk. Every compiled function of the package goes through here.

Numba's own cache is not used, as it can give the wrong code in three ways. It does not notice a change in another
file's helper. It numbers its files as they come, so that two processes can take the same number. And it tells helpers
of one name apart by a counter of the process, so that code saved by one process can be linked to another's helper.
Here a file is named after all that decides its content, and its helpers are private to it.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba import config, njit, types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from sparsekt.files import replacing
from sparsekt.kernels.cpu import pipeline

_IMPORT = re.compile(rb"^(?:from|import) ([\w.]+)", re.MULTILINE)
_sources: dict[str, tuple[ModuleSpec | None, bytes]] = {}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a helper that only compiled code calls, once for each set of types. Python must not call it."""
    _source(function.__module__)  # read now, while the file is still what Python ran
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = njit(function, pipeline_class=pipeline.Helper, **options)
    resolve = dispatcher.get_call_template  # left alone, it would compile again for each constant passed
    dispatcher.get_call_template = lambda arguments, keywords: resolve(tuple(map(_plain, arguments)), keywords)
    return dispatcher


def cached(function: Callable[..., Any], named_after: Callable[..., Any] | None = None) -> Any:
    """Compile a function that Python calls, on first use, and keep the result for later processes.

    It runs without the GIL, and divides by zero as NumPy does. It is compiled again after any change to its module,
    or to a module of the package that this imports, however indirectly.

    Args:
        function: Defined at the top of a module, as a closure's values are not in its source.
        named_after: For a wrapper that is made alike for many functions, the one that it wraps.
    """
    original = named_after or function
    if "<" in original.__qualname__:
        raise TypeError(f"{original.__qualname__} cannot be cached: define it at the top of its module.")
    place = original.__module__, original.__qualname__, original.__code__.co_firstlineno
    identity = _digest(place, _sources_behind(original.__module__))
    function.__qualname__ = f"{original.__qualname__}_{identity}"  # the only symbol that other code can see
    dispatcher = njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=pipeline.Entry)
    dispatcher._cache = _DiskCache(f"{original.__module__}.{original.__name__}", identity)
    return dispatcher


def _plain(kind: types.Type) -> types.Type:
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.BaseTuple.from_types([_plain(item) for item in kind])
    return types.unliteral(kind)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _source(name: str) -> bytes:
    """A module's source. It is read once for each import, as a later edit does not change the code that runs."""
    spec = sys.modules[name].__spec__
    if name not in _sources or _sources[name][0] is not spec:
        _sources[name] = spec, Path(str(sys.modules[name].__file__)).read_bytes()
    return _sources[name][1]


def _sources_behind(name: str) -> list[tuple[str, bytes]]:
    """The digests of a module, of our compiler, and of all that the first imports from its package or from ours."""
    packages = {name.partition(".")[0], "sparsekt"}
    found, waiting = {__name__, pipeline.__name__}, [name]
    while waiting:
        name = waiting.pop()
        if name not in found and name in sys.modules and name.partition(".")[0] in packages:
            found.add(name)
            waiting += [match.decode() for match in _IMPORT.findall(_source(name))]
            if not hasattr(module := sys.modules[name], "__path__"):  # a package gains submodules as they load
                waiting += [value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)]
    return [(name, hashlib.sha256(_source(name)).digest()) for name in sorted(found)]


class _DiskCache(NullCache):
    """One file for each set of argument types, led by its checksum. Whatever cannot be read is compiled again."""

    def __init__(self, name: str, identity: str) -> None:
        self.name, self.identity = name, identity

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        target = codegen.magic_tuple(), config.BOUNDSCHECK, str(config.OPT)
        folder = Path(config.CACHE_DIR, "sparsekt") if config.CACHE_DIR else _user_folder()
        return folder / f"{self.name}-{_digest(self.identity, str(signature), tools, target)}"

    def load_overload(self, signature: Any, target: Any) -> CompileResult | None:
        rtsys.initialize(target)  # all that machine code needs. Loading the rest of the compiler takes 0.3 s.
        try:
            checksum, _, content = self._path(signature, target.codegen()).read_bytes().partition(b"\n")
        except (OSError, RuntimeError):
            return None
        if checksum != hashlib.sha256(content).hexdigest().encode():
            return None
        return CompileResult._rebuild(target, *pickle.loads(content))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        content = serialize.dumps(result._reduce())
        with suppress(OSError, RuntimeError), replacing(self._path(signature, result.codegen)) as temporary:
            temporary.write_bytes(hashlib.sha256(content).hexdigest().encode() + b"\n" + content)


def _user_folder() -> Path:
    """Raises RuntimeError for a user without a home, as in many containers."""
    return platformdirs.user_cache_path("sparsekt", appauthor=False).expanduser() / "kernels"
