"""Turns a `Record` into fused native code with torch's compiler, and caches that on disk.

A program is compiled ahead of time, into one file. A later run loads the file without importing the
compiler, as that import alone takes seconds.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from garage_lite.torch import kernels, private, products
from garage_lite.torch.operations import Record, Runner, Tensors

_FOLDER_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
_LOADER = "torch:_C._aoti.AOTIModelPackageLoader"
_COMPILER = (
    "torch.fx.experimental.proxy_tensor:make_fx",
    "torch._inductor:aot_compile",
    "torch._inductor.package:package_aoti",
)
_OPTIONS = {
    "aot_inductor.package": True,
    "compile_threads": 1,
    # These leave out work that takes seconds and makes an update no faster.
    "aot_inductor.enable_line_tables": False,
    "cpp.vec_isa_ok": True,
    "pattern_matcher": False,
}
# Substitutes for the kernels that the compiler cannot fuse, cannot call, or makes slow.
_REPLACEMENTS: dict[str, Callable[..., object]] = {
    "_fused_adam_": kernels.plain_adam,
    "_fused_adamw_": functools.partial(kernels.plain_adam, is_decoupled=True),
    "tanh": kernels.plain_tanh,
    "_linear_pointwise": products.as_own_operator,
    "_foreach_norm": lambda tensors, *order, **options: [
        torch.linalg.vector_norm(tensor, *order, **options) for tensor in tensors
    ],
}


def has_cpp_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None


def build(record: Record, inputs: Tensors) -> Runner | None:
    """Compile the record, or load it from the cache.

    The record includes the backward pass, so the compiler sees the whole update at once. Returns
    None if torch no longer has the private functions that this needs.
    """
    if not private.find(_LOADER):
        return None
    given = [tensor.detach() for tensor in (*inputs, *record.outside)]
    file = _cache_folder() / f"{_digest(record, given)}.pt2"
    with contextlib.suppress(OSError, RuntimeError):  # A damaged file is made again.
        if file.is_file():
            return _load(file, record)
    if not all(map(private.find, _COMPILER)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder, file.name)
        _compile(record, given, new)
        try:
            _store(new, file)
        except OSError as error:
            advice = f"Set {_FOLDER_VARIABLE} to a folder that you can write to."
            warnings.warn(f"The next run will compile again: {error}. {advice}", stacklevel=2)
        return _load(new, record)


def _store(new: Path, file: Path) -> None:
    """Copy a program into the cache atomically, as the jobs of a sweep may all store it at once."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        os.replace(shutil.copy(new, folder), file)


def _cache_folder() -> Path:
    given = Path(os.environ.get(_FOLDER_VARIABLE, ""))
    # torch itself may have set the variable, to a folder that does not outlast a reboot.
    is_torchs_own = given.match(os.path.join(tempfile.gettempdir(), "torchinductor_*"))
    if given.parts and not is_torchs_own:
        return given / "garage_lite"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "garage_lite")


def _digest(record: Record, given: Tensors) -> str:
    """A hash of all that the program depends on. The weights' values are only its arguments."""
    memories = [tensor.untyped_storage().data_ptr() for tensor in given]
    options = {k: v for k, v in os.environ.items() if k.startswith("TORCHINDUCTOR_")}
    facts = [
        (record.operations, record.results),
        [(x.shape, x.stride(), x.dtype, x.device) for x in given],
        [memories.index(memory) for memory in memories],  # Which tensors share their memory.
        (torch.__version__, torch.version.git_version, torch.get_num_threads()),
        (torch.get_default_dtype(), torch.get_deterministic_debug_mode()),
        sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True),
        torch.backends.cpu.get_cpu_capability(),
        sorted({torch.cuda.get_device_name(x.device) for x in given if x.is_cuda}),
        sorted((options | {_FOLDER_VARIABLE: ""}).items()),
        [Path(source).read_bytes() for source in (__file__, kernels.__file__, products.__file__)],
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _compile(record: Record, given: Tensors, file: Path) -> None:
    make_fx, aot_compile, package = map(private.find, _COMPILER)

    def interpret(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(record.interpret(tensors, _REPLACEMENTS))

    # The compiler warns about deprecated names that it uses itself.
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=FutureWarning):
        graph = make_fx(interpret, tracing_mode="fake")(*given)
        package(str(file), aot_compile(graph, tuple(given), options=dict(_OPTIONS)))


def _load(file: Path, record: Record) -> Runner:
    program = private.find(_LOADER)(str(file), "model", True, 1, -1)
    outside = record.outside

    def run(inputs: Tensors) -> Tensors:
        with torch.no_grad():
            return program.boxed_run([*inputs, *outside])

    return run
