"""Numba's use of LLVM, in an isolate. It imports llvmlite alone, which takes a tenth of the time."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from .._errors import Bailout
from .._job import Job, Result
from ._bitcode import Module, rename_in_module, symbols_of
from ._elf import needed_symbols
from ._llvm_options import Option, recorded
from ._messages import (
    FORMAT,
    OTHER_OPTIONS,
    Callee,
    Part,
    Reply,
    Request,
    decode,
    decode_request,
    encode,
)
from ._names import renumbered


class Compiler:
    identity = f"isojit.numba {FORMAT}, llvmlite {llvmlite.__version__}"

    def __init__(self, setup: bytes) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.initialize_native_asmparser()
        self._machines: dict[str, Any] = {}

    def _set_options(self, job: Job, wanted: list[Option]) -> None:
        """LLVM cannot unset an option, and in a pool the last job may have been another host's."""
        applied = recorded()
        if wanted[: len(applied)] != applied:
            job.replace_isolate()
            raise Bailout(OTHER_OPTIONS)
        for option in wanted[len(applied) :]:
            llvm.set_option(*option)
            # A machine reads some options only once.
            self._machines.clear()

    def __call__(self, job: Job) -> bytes | Result:
        if not job.request:
            return b""
        request = decode_request(job.request)
        settings = request["settings"]
        self._set_options(job, settings["llvm_options"])
        key = repr((settings["triple"], settings["machine"]))
        if key not in self._machines:
            target = llvm.Target.from_triple(settings["triple"])
            self._machines[key] = target.create_target_machine(**settings["machine"])
        with ExitStack() as cleanup:
            build = _Build(job, request, self._machines[key], cleanup)
            if "assembly_of" in request:
                return build.assembly(request["assembly_of"])
            return build.library(request["modules"], request["libraries"])


def _names(values: Iterator[Any]) -> tuple[list[str], list[str]]:
    """Of those that are defined, and of those that are only declared."""
    defined: list[str] = []
    declared: list[str] = []
    for value in values:
        (declared if value.is_declaration else defined).append(value.name)
    return defined, declared


class _Build:
    """One request, in the steps that Numba takes."""

    def __init__(self, job: Job, request: Request, machine: Any, cleanup: ExitStack) -> None:
        self._job = job
        self._settings = request["settings"]
        self._asks_host = request.get("asks_host", False)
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

    def _parse_part(self, part: Part) -> Module:
        name, source, renames = part
        module = self._parse(source)
        module.name = name
        rename_in_module(module, renames)
        return module

    def _parse_library(self, library: Part | Callee) -> Module:
        if len(library) == 3:
            return self._parse_part(library)
        index, numbers = library
        module = self._parse(zlib.decompress(decode(self._job.inputs[index])["bitcode"]))
        if numbers:
            rename_in_module(module, renumbered((it.name for it in symbols_of(module)), numbers))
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
        if not any(function.name == "NRT_incref" for function in module.functions):
            return module
        # A sandbox lets nothing be imported during a job.
        if self._asks_host:
            text = self._job.query(0, str(module).encode()).decode()
        else:
            from numba.core.runtime.nrtopt import _remove_redundant_nrt_refct

            text = _remove_redundant_nrt_refct(str(module))
        pruned = self._parse(text)
        pruned.name = module.name
        return pruned

    def assembly(self, bitcode: bytes) -> bytes:
        self._job.phase("codegen")
        return str(self._machine.emit_assembly(self._parse(bitcode))).encode()

    def _add(self, whole: Module, part: Part) -> None:
        self._job.phase("parse")
        module = self._parse_part(part)
        self._job.attach("input.ll", lambda: str(module))
        module.verify()
        module.data_layout = whole.data_layout
        self._job.phase("function passes")
        for function in module.functions:
            if not function.is_declaration:
                self._run(f"Function passes on {function.name!r}", function)
        whole.link_in(self._prune_by_text(module))

    def library(self, modules: list[Part], libraries: list[Part | Callee]) -> Result:
        job = self._job
        whole = self._parse_part(modules[0])
        for part in modules[1:]:
            self._add(whole, part)
        early_ir = str(whole) if self._settings["wants_early_ir"] else ""
        job.phase("link")
        for given in libraries:
            library = self._parse_library(given)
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
        functions, declared_functions = _names(whole.functions)
        variables, declared_variables = _names(whole.global_variables)
        reply = Reply(
            object=zlib.compress(code, 1),
            bitcode=zlib.compress(whole.as_bitcode(), 1),
            functions=functions,
            variables=variables,
            declared_functions=declared_functions,
            declared_variables=declared_variables,
            needed_symbols=needed_symbols(code),
            timings=self._timings,
            early_ir=early_ir,
        )
        return Result(encode(reply), figures={"target_code_size": len(code)})
