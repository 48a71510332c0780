"""What the scheduler and the emitter need to know about the CPU that code is compiled for."""

import functools
import os
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from sdfg.codegen.machine import usable_cpus

_V1 = frozenset({"cmov", "cx8", "fxsr", "sse", "sse2"})
_V2 = _V1 | {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}

# LLVM's name of a CPU: its architecture and the features that code for it may use.
_NAMED = {
    "x86-64": ("x86_64", _V1),
    "x86-64-v2": ("x86_64", _V2),
    "nehalem": ("x86_64", _V2),
    "x86-64-v3": ("x86_64", _V3),
    "haswell": ("x86_64", _V3),
    "x86-64-v4": ("x86_64", _V4),
    "skylake-avx512": ("x86_64", _V4),
    "cooperlake": ("x86_64", _V4 | {"avx512bf16"}),
    "cortex-a72": ("aarch64", frozenset({"fp-armv8", "neon"})),
    "neoverse-n1": ("aarch64", frozenset({"fp-armv8", "neon", "lse"})),
}

# Bytes of data cache by level, where the system does not say.
_USUAL_CACHES = {1: 32 << 10, 2: 512 << 10, 3: 16 << 20}


@dataclass(frozen=True)
class Cpu:
    """One CPU. `triple`, `name` and `features` are in LLVM's words."""

    triple: str
    name: str
    features: str
    vector_bytes: int
    vector_registers: int
    fma: bool
    half: bool  # converts between float16 and float32 in hardware
    masked_bytes: int  # the smallest element with native masked loads and stores; 0 if there is none
    gather: bool  # has a gather that beats scalar loads
    scales: bool  # multiplies by any power of two in one instruction
    bfloat16_dot: bool  # has a dot product of bfloat16 pairs that is worth using
    l1: int  # bytes of data cache; l1 and l2 belong to one core
    l2: int
    l3: int
    cores: int  # how many tiles keep this machine busy; results never depend on it

    @property
    def x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def avx512(self) -> bool:
        return self.vector_bytes == 64


def current_cpu() -> Cpu:
    """The CPU to compile for: this machine's, or the lesser one that SDFG_CPU names."""
    name = os.environ.get("SDFG_CPU")
    if not name:
        return host_cpu()
    cpu = named_cpu(name)
    if cpu.triple != host_cpu().triple:
        raise ValueError(f"SDFG_CPU={name} is a {cpu.triple} CPU, but this machine is {host_cpu().triple}")
    if missing := _NAMED[name][1] - _host_features():
        raise ValueError(f"SDFG_CPU={name} needs {', '.join(sorted(missing))}, which this CPU lacks; name a lesser one")
    return cpu


@functools.cache
def host_cpu() -> Cpu:
    """This machine's CPU."""
    features = llvm.get_host_cpu_features().flatten()
    return _describe(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, _host_features())


@functools.cache
def named_cpu(name: str) -> Cpu:
    """A CPU by LLVM's name for it, with this machine's caches. Code for it can be emitted on any machine."""
    if name not in _NAMED:
        raise ValueError(f"unknown CPU {name!r}; expected one of {', '.join(_NAMED)}")
    architecture, features = _NAMED[name]
    triple: str = llvm.get_process_triple()
    if not triple.replace("arm64", "aarch64").startswith(architecture):
        triple = f"{architecture}-unknown-linux-gnu"
    return _describe(triple, name, ",".join(f"+{feature}" for feature in sorted(features)), features)


def _describe(triple: str, name: str, features: str, has: Set[str]) -> Cpu:
    arm = not triple.startswith("x86_64")
    avx512 = has >= _V4
    avx2 = "avx2" in has
    caches = _cache_sizes()
    return Cpu(
        triple=triple,
        name=name,
        features=features,
        vector_bytes=64 if avx512 else 32 if avx2 else 16,
        vector_registers=32 if avx512 or arm else 16,
        fma=arm or "fma" in has,
        half=arm or "f16c" in has,
        masked_bytes=1 if avx512 else 4 if avx2 else 0,
        gather=avx512 and "sse4a" not in has,  # only AMD has that, and on Zen 5 gathers take up to twice as long
        scales=avx512,
        bfloat16_dot="avx512bf16" in has and "amx-bf16" not in has,  # slower than float32 on Sapphire Rapids
        l1=caches[1],
        l2=caches[2],
        l3=caches[3],
        cores=usable_cpus(),
    )


@functools.cache
def _host_features() -> frozenset[str]:
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


@functools.cache
def _cache_sizes() -> dict[int, int]:
    sizes = dict(_USUAL_CACHES)
    for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        if size.with_name("type").read_text().strip() != "Instruction":
            sizes[int(size.with_name("level").read_text())] = int(size.read_text().strip().removesuffix("K")) << 10
    return sizes
