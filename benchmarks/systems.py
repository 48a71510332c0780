"""The systems under test. Each imports its library only when it runs, in a process of its own."""

import copy
import functools
import os
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from benchmarks.cases import with_namespace

_THREAD_SETTINGS = (
    "SDFG_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# These would hold NumPy to an older CPU's kernels, and have a checkout's Python parsed again at every import.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class System:
    function: Callable  # from a case to the callable that is timed
    upload: Callable = np.asarray  # an argument in the system's own form, made before the timing
    download: Callable = np.asarray
    peer: bool = True
    settings: Mapping[str, str] = field(default_factory=dict)

    def environment(self, threads):
        inherited = {name: value for name, value in os.environ.items() if name not in _HANDICAPS}
        return inherited | dict.fromkeys(_THREAD_SETTINGS, str(threads)) | dict(self.settings)


def _sdfg(case, expanded=False, dynamic=False):
    import sdfg

    if case.graph:
        return sdfg.compile(sdfg.expand(case.graph()) if expanded else case.graph())
    return case.idioms["sdfg"](sdfg) if "sdfg" in case.idioms else sdfg.jit(case.formula, dynamic=dynamic)


def _numpy(case):
    return case.idioms["numpy"](np) if "numpy" in case.idioms else case.formula


@functools.cache
def _torch_as_numpy():
    """PyTorch under NumPy's names. Most of its functions take `axis` and `keepdims` as they are."""
    import torch

    torch.set_grad_enabled(False)
    namespace = types.ModuleType("torch_as_numpy")
    vars(namespace).update({name: value for name, value in vars(torch).items() if not name.startswith("_")})
    namespace.max, namespace.min, namespace.power = torch.amax, torch.amin, torch.pow
    namespace.astype = lambda x, dtype: x.to(dtype)
    namespace.take_along_axis = lambda x, index, axis: torch.take_along_dim(x, index, axis)
    namespace.var = lambda x, **options: torch.var(x, correction=0, **options)
    namespace.std = lambda x, **options: torch.std(x, correction=0, **options)
    namespace.roll = lambda x, shift, axis: torch.roll(x, shift, axis)
    return namespace


def _torch(case):
    import torch

    namespace = _torch_as_numpy()
    return case.idioms["torch"](torch) if "torch" in case.idioms else with_namespace(case.formula, namespace)


def _torch_compiled(case):
    import torch

    torch.compiler.reset()  # cases share code objects, and guards would pile up on them
    return torch.compile(_torch(case), dynamic=False)


def _to_torch(array):
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()  # aligned as PyTorch's own tensors are


def _from_torch(tensor):
    import torch

    return (
        tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
    )


def _jax(case):
    import jax

    function = case.idioms["jax"](jax) if "jax" in case.idioms else with_namespace(case.formula, jax.numpy)
    jitted = jax.jit(function)

    def finished(*arguments):
        results = jitted(*arguments)
        (results[0] if type(results) is tuple else results).block_until_ready()
        return results

    return finished


def _to_jax(array):
    import jax

    return jax.numpy.array(array).block_until_ready()


def _numba(case, parallel=False):
    import numba

    formula = with_namespace(case.formula, np)
    scope = formula.__globals__
    scope |= {name: numba.njit(value) for name, value in scope.items() if isinstance(value, types.FunctionType)}
    scope["prange"] = numba.prange
    return numba.njit(formula, parallel=copy.copy(parallel))  # it empties a dictionary of options


def _onnxruntime(case):
    import onnxruntime

    return case.idioms["onnxruntime"](onnxruntime)


# Unbound, two OpenMP threads now and then share one core, and each call then takes whole time slices.
_TORCH = {"upload": _to_torch, "download": _from_torch, "settings": {"OMP_PROC_BIND": "true"}}
_JAX_SETTINGS = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1", "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0"}
# Numba's threads and OpenBLAS's both spin while they wait, and then each call costs the other pool a time slice.
_ONE_POOL = {"OPENBLAS_NUM_THREADS": "1"}
# With `parallel=True` each short row of an array expression in a loop starts a parallel region too.
_PRANGE_ONLY = dict.fromkeys(("comprehension", "fusion", "inplace_binop", "numpy", "reduction", "setitem"), False)

SYSTEMS = {
    "sdfg": System(_sdfg, peer=False),
    "expanded": System(functools.partial(_sdfg, expanded=True), peer=False),
    "dynamic": System(functools.partial(_sdfg, dynamic=True), peer=False),
    "no-pool": System(_sdfg, peer=False, settings={"SDFG_POOL_BYTES": "0"}),
    "numpy": System(_numpy),
    "torch": System(_torch, **_TORCH),
    "torch.compile": System(_torch_compiled, **_TORCH),
    "jax": System(_jax, upload=_to_jax, settings=_JAX_SETTINGS),
    "numba": System(_numba),
    "numba-parallel": System(functools.partial(_numba, parallel=True), settings=_ONE_POOL),
    "numba-prange": System(functools.partial(_numba, parallel=_PRANGE_ONLY), settings=_ONE_POOL),
    "onnxruntime": System(_onnxruntime),
}
PEERS = ("numpy", "torch", "torch.compile", "jax")
