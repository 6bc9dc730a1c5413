"""Compiles steps to LLVM code that is only ever linked into kernels.

numba gives each function a library of its own: it links in every callee, optimises the whole, and generates
machine code. A step five calls deep would go through all that six times, though only the kernel's copy runs.
Here a step is only simplified, and a kernel links and optimises all of its steps once.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import codegen, compiler, types
from numba.core.typing import templates

REVISION = 1  # part of the cache key: raise it when a change here alters the generated code

# In LLVM instructions. A call costs nothing beside the work of a larger step, and the time to optimise a
# function grows faster than its size.
_LARGEST_INLINED = 600


def _exported(module: Any) -> set[str]:
    defined = (function for function in module.functions if not function.is_declaration)
    return {function.name for function in defined if function.linkage == binding.Linkage.external}


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def __init__(self, target: Any, name: str) -> None:
        super().__init__(target, name)
        self.steps: dict[_StepLibrary, None] = {}  # called directly or through other steps, in order

    def add_linking_library(self, library: Any) -> None:
        library._ensure_finalized()
        callees = [library]
        if isinstance(library, _StepLibrary):
            self.steps |= {library: None, **library.steps}
            callees = library._linking_libraries
        self._linking_libraries: list[Any] = list(dict.fromkeys([*self._linking_libraries, *callees]))

    def _optimize_functions(self, module: Any) -> None:
        """As in numba, but without building a pass pipeline for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _link_steps(self, module: Any) -> None:
        own = _exported(module)
        for step in self.steps:
            module.link_in(step._final_module, preserve=True)
        # LLVM may now drop a step, or change its arguments. `internal` would not do: the JIT would still see
        # the symbol, and resolve other modules' calls to this changed copy.
        for name in _exported(module) - own:
            module.get_function(name).linkage = binding.Linkage.private


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        self._link_steps(self._final_module)
        super().finalize()


class _NoEnvironment:
    def set_env(self, name: str, environment: object) -> None:
        """A step makes no Python objects, so it needs no environment."""


class _StepLibrary(_Library):
    codegen = _NoEnvironment()
    symbol = ""
    size = 0  # in LLVM instructions, with those of the steps that are inlined into it

    def add_ir_module(self, module: Any) -> None:
        """Tell LLVM that nothing writes to a tuple passed by address, so that loops keep its fields."""
        for function in module.functions:
            for argument in function.args:
                if isinstance(getattr(argument.type, "pointee", None), ir.LiteralStructType):
                    argument.add_attribute("noalias")
        super().add_ir_module(module)

    def finalize(self) -> None:
        """Only decide whether the step is inlined into its callers."""
        (self.symbol,) = _exported(self._final_module)
        function = self._final_module.get_function(self.symbol)
        inlined = {step.symbol: step.size for step in self.steps if step.size <= _LARGEST_INLINED}
        for block in function.blocks:
            for instruction in block.instructions:
                callee = [*instruction.operands][-1].name if instruction.opcode == "call" else ""
                self.size += 1 + inlined.get(callee, 0)
        function.add_function_attribute("alwaysinline" if self.size <= _LARGEST_INLINED else "noinline")
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _get_module_for_linking(self) -> Any:
        """Return the step with all its callees, for a caller that plain numba compiles."""
        module = self._final_module.clone()
        self._link_steps(module)
        for library in self._linking_libraries:
            module.link_in(library._get_module_for_linking(), preserve=True)
        module.get_function(self.symbol).linkage = binding.Linkage.linkonce_odr
        return module


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """The `pipeline_class` of kernels."""

    library_class: type[_Library] = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _StepCompiler(KernelCompiler):
    library_class = _StepLibrary


def register_step(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let kernels call `function`. It is compiled once for each set of argument types.

    numba's `register_jitable` would compile it again for each set of compile options among its callers.
    """
    dispatcher = numba.njit(
        pipeline_class=_StepCompiler, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )(function)
    template = templates.make_overload_template(
        function, lambda *_, **__: function, {}, strict=False, inline="never"
    )
    template._get_jit_decorator = lambda _: lambda: lambda _: dispatcher  # stands for `jit()(function)`
    templates.infer_global(function, types.Function(templates.infer(template)))
