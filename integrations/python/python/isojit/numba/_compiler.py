"""Numba's use of LLVM, in an isolate. It imports llvmlite alone, which takes a tenth of the time."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from .._job import Job, Result
from ._elf import needed_symbols
from ._messages import FORMAT, Reply, Request, Settings, decode, encode

Module = Any


class Compiler:
    identity = f"isojit.numba {FORMAT}, llvmlite {llvmlite.__version__}"

    def __init__(self, setup: bytes) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        self._machines: dict[str, Any] = {}
        self._has_svml = False

    def __call__(self, job: Job) -> bytes | Result:
        if not job.request:
            return b""
        request: Request = decode(job.request)
        if request["format"] != FORMAT:
            raise ValueError(f"the request has format {request['format']}, and not {FORMAT}")
        settings = request["settings"]
        if settings["svml"] and not self._has_svml:
            llvm.set_option("SVML", "-vector-library=SVML")
            self._has_svml = True
        key = repr((settings["triple"], settings["machine"]))
        if key not in self._machines:
            target = llvm.Target.from_triple(settings["triple"])
            self._machines[key] = target.create_target_machine(**settings["machine"])
        with ExitStack() as cleanup:
            build = _Build(job, settings, self._machines[key], cleanup)
            if "assembly_of" in request:
                return build.assembly(request["assembly_of"])
            return build.library(request["modules"], request["libraries"])


def _defined(values: Iterator[Any], is_defined: bool = True) -> list[str]:
    return [value.name for value in values if value.is_declaration != is_defined]


class _Build:
    """One request, in the steps that Numba takes."""

    def __init__(self, job: Job, settings: Settings, machine: Any, cleanup: ExitStack) -> None:
        self._job = job
        self._settings = settings
        self._machine = machine
        self._cleanup = cleanup
        # Types and constants last as long as their context.
        self._context = cleanup.enter_context(llvm.create_context())
        self._timings: list[tuple[str, str]] = []

    def _parse(self, source: str | bytes) -> Module:
        parse = llvm.parse_assembly if isinstance(source, str) else llvm.parse_bitcode
        module = parse(source, self._context)
        self._cleanup.callback(module.close)
        return module

    def _run(self, title: str, unit: Any, is_first: bool = False) -> None:
        settings = self._settings
        tuning = llvm.create_pipeline_tuning_options()
        tuning.speed_level = settings["first_level" if is_first else "level"]
        tuning.loop_vectorization = settings["first_vectorises" if is_first else "vectorises_loops"]
        tuning.slp_vectorization = settings["vectorises_blocks"] and not is_first
        builder = llvm.create_pass_builder(self._machine, tuning)
        is_module = isinstance(unit, llvm.ModuleRef)
        passes = builder.getModulePassManager() if is_module else builder.getFunctionPassManager()
        if is_first and settings["level"]:
            passes.add_loop_rotate_pass()
            passes.add_instruction_combine_pass()
            passes.add_jump_threading_pass()
        if settings["refprune"] is not None:
            passes.add_refprune_pass(settings["refprune"])
        if settings["wants_timings"]:
            builder.start_pass_timing()
        passes.run(unit, builder)
        if settings["wants_timings"]:
            self._timings.append((title, builder.finish_pass_timing()))

    def _prune_by_text(self, module: Module) -> Module:
        """Numba's older way of dropping reference counts, for NUMBA_LLVM_REFPRUNE_PASS=0."""
        if self._settings["refprune"] is not None:
            return module
        from numba.core.runtime.nrtopt import remove_redundant_nrt_refct

        pruned = self._parse(str(remove_redundant_nrt_refct(module)))
        pruned.name = module.name
        return pruned

    def assembly(self, bitcode: bytes) -> bytes:
        self._job.phase("codegen")
        return str(self._machine.emit_assembly(self._parse(bitcode))).encode()

    def _add(self, whole: Module, name: str, source: str | bytes) -> None:
        self._job.phase("parse")
        module = self._parse(source)
        module.name = name
        self._job.attach("input.ll", lambda: str(module))
        module.verify()
        module.data_layout = whole.data_layout
        self._job.phase("function passes")
        for function in module.functions:
            if not function.is_declaration:
                self._run(f"Function passes on {function.name!r}", function)
        whole.link_in(self._prune_by_text(module))

    def library(self, modules: list[tuple[str, str | bytes]], libraries: list[bytes]) -> Result:
        job, ((name, empty), *rest) = self._job, modules
        whole = self._parse(empty)
        whole.name = name
        for name, source in rest:
            self._add(whole, name, source)
        early_ir = str(whole) if self._settings["wants_early_ir"] else ""
        job.phase("link")
        for bitcode in libraries:
            library = self._parse(bitcode)
            # So they can be inlined, dropped, and defined by other libraries too.
            for function in library.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
            whole.link_in(library)
        job.tier_finished("frontend")
        job.phase("module passes")
        self._run("Module passes (cheap optimization for refprune)", whole, is_first=True)
        whole = self._prune_by_text(whole)
        self._run("Module passes (full optimization)", whole)
        whole.verify()
        job.attach("optimised.ll", lambda: str(whole))
        job.phase("codegen")
        code = self._machine.emit_object(whole)
        job.tier_finished("backend")
        reply = Reply(
            object=code,
            bitcode=whole.as_bitcode(),
            functions=_defined(whole.functions),
            variables=_defined(whole.global_variables),
            declared_functions=_defined(whole.functions, False),
            declared_variables=_defined(whole.global_variables, False),
            needed_symbols=needed_symbols(code),
            timings=self._timings,
            early_ir=early_ir,
        )
        return Result(encode(reply), figures={"target_code_size": len(code)})
