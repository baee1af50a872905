"""Numba's compiler, with less work in it. `compiling.py` is its only user.

Left alone, Numba optimises each helper and makes machine code of it, then does so again in each function that calls
it. Here that happens once, in the function that Python calls: the entry.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage, create_pass_builder, create_pipeline_tuning_options
from numba import config, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.typed_passes import IRLegalization


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_Library):
    """Stays in LLVM's intermediate code, to be linked into entries."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba would store the address of a function's Python objects in its machine code. A helper has neither."""
        return SimpleNamespace(set_env=lambda *_: None)


class _EntryLibrary(_Library):
    """Each helper that was linked in, Numba's own included, becomes private to it."""

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():  # this unrolls the loops of a fixed length
            builder = self._builder(min(config.OPT, 1), unroll=True)
            passes = builder.getFunctionPassManager()
            passes.add_refprune_pass()
            passes.run(function, builder)
        builder = self._builder(config.OPT, unroll=False)  # unrolling the others takes long and gains nothing
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)
        for function in self.get_defined_functions():
            if function.linkage == Linkage.linkonce_odr:  # "any function of this name will do"
                function.linkage = Linkage.internal

    def _builder(self, level: int, unroll: bool) -> Any:
        tuning = create_pipeline_tuning_options(speed_level=level)
        tuning.loop_unrolling, tuning.loop_vectorization, tuning.slp_vectorization = unroll, True, False
        return create_pass_builder(self._codegen._tm, tuning)


@register_pass(mutates_CFG=False, analysis_only=True)
class _Borrow(AnalysisPass):
    """Count no references in a function that neither makes nor returns an array: its caller keeps them all alive.

    Counting is much of the code to compile, and each count is an atomic instruction.
    """

    _name = "sparsekt_borrow"

    def __init__(self) -> None:  # abstract in Numba
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        models = state.targetctx.data_model_manager
        made = [call.return_type for site, call in state.calltypes.items() if call and not _is_view(site, call)]
        if not any(models[kind].contains_nrt_meminfo() for kind in (state.return_type, *made)):
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
        return False


def _is_view(site: Any, call: Any) -> bool:
    """Whether an operation only picks from, or walks through, what it is given."""
    operation = getattr(site, "op", None)
    if operation not in ("getitem", "static_getitem"):
        return operation in ("getiter", "iternext")
    whole, index = call.args
    indices = index if isinstance(index, types.BaseTuple) else [index]
    basic = all(isinstance(each, types.Integer | types.SliceType) for each in indices)
    return basic and isinstance(whole, types.Array | types.BaseTuple)


class Helper(Compiler):
    library_class: type[_Library] = _HelperLibrary

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = self.library_class(target.codegen(), "sparsekt")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def define_pipelines(self) -> list:
        (passes,) = super().define_pipelines()
        passes.add_pass_after(_Borrow, IRLegalization)
        passes.finalize()
        return [passes]


class Entry(Helper):
    library_class = _EntryLibrary
