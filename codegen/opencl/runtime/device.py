"""The process's one device, with its queue, which runs commands in order, and its pool of buffers."""

import functools
import os
import threading
import warnings
from typing import Any

from sdfg.codegen.locks import COMPILING
from sdfg.codegen.opencl.gpu import HOPPER_ONLY, Gpu
from sdfg.errors import Error, UnsupportedError

_ADVICE = "Install 'sdfg[opencl]' and your GPU's OpenCL driver, or 'pyopencl[pocl]' to run on the CPU"
_NEWER_DRIVER = "The PoCL on PyPI is too old for some CPUs: install your system's, such as Debian's pocl-opencl-icd"

try:
    import pyopencl
    from pyopencl.tools import ImmediateAllocator, MemoryPool
except ImportError as missing:
    raise UnsupportedError(f"the target 'opencl' needs PyOpenCL ({missing}). {_ADVICE}") from None

cl: Any = pyopencl  # for the rest of the runtime, which needs the same advice if it is missing

IDLE_SHARE = 4  # the pool keeps at most this fraction of the device's memory for later
LARGE = 1 << 24  # bytes; smaller buffers never trim the pool

_forks: list[None] = []  # that lie between the process that opened the device and this one


class GroupTooLarge(Exception):
    def __init__(self, most: int) -> None:
        self.most = most  # threads that the kernel may have


def _choose() -> Any:
    """The one that PYOPENCL_CTX names, or else the GPU with the most memory and units, or else any that works."""
    try:
        if "PYOPENCL_CTX" in os.environ:
            devices = cl.choose_devices(interactive=False)[:1]
        else:
            devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except (cl.Error, RuntimeError) as fault:
        raise UnsupportedError(f"found no OpenCL device ({fault}). {_ADVICE}") from None
    if not devices:
        raise UnsupportedError(f"found no OpenCL device. {_ADVICE}")

    def rank(device: Any) -> tuple[bool, bool, int]:
        return bool(device.type & cl.device_type.GPU), not device.host_unified_memory, device.max_compute_units

    for device in sorted(devices, key=rank, reverse=True):
        try:
            if device.type & cl.device_type.CPU:  # its driver also lists CPUs that are newer than its compiler
                cl.Program(cl.Context([device]), "\n").build()
            return device
        except cl.Error as fault:
            reason = f"the driver of {device.name.strip()!r} cannot compile an empty program.\n{fault}"
    raise UnsupportedError(f"found no OpenCL device that works. {_NEWER_DRIVER}. Here {reason}")


def _describe(device: Any) -> Gpu:
    extensions = device.extensions.split()
    is_nvidia = "cl_nv_device_attribute_query" in extensions
    threads = min(device.max_work_group_size, device.max_work_item_sizes[0], 1024)
    return Gpu(
        name=device.name.strip(),
        units=device.max_compute_units,
        threads=1 << threads.bit_length() - 1,
        local_bytes=min(device.local_mem_size, 48 << 10),
        float64="cl_khr_fp64" in extensions,
        atomics64="cl_khr_int64_base_atomics" in extensions,
        exact_division=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        is_cpu=bool(device.type & cl.device_type.CPU),
        ptx=10 * device.compute_capability_major_nv + device.compute_capability_minor_nv if is_nvidia else 0,
        parameters=device.max_parameter_size // 8,
    )


class Device:
    """Every use of the queue or the pool holds `lock`.

    Kernels keep their arguments between calls, and on NVIDIA's driver copies from several threads at once have crashed.
    """

    def __init__(self) -> None:
        self.handle = _choose()
        self.gpu = _describe(self.handle)
        self.context = cl.Context([self.handle])
        self.queue = cl.CommandQueue(self.context)
        self.lock = threading.RLock()
        self._pool = MemoryPool(ImmediateAllocator(self.queue))
        self._bytes = self.handle.global_mem_size

    def allocate(self, size: int) -> Any:
        """A buffer goes back to the pool when it is dropped, even while queued commands use it: they run first."""
        try:
            if size >= LARGE:
                if size > self._bytes:
                    raise MemoryError
                if self._pool.managed_bytes - self._pool.active_bytes > self._bytes // IDLE_SHARE:
                    self._pool.free_held()
            return self._pool.allocate(size or 1)
        except (cl.Error, MemoryError):
            raise MemoryError(f"the device {self.gpu.name!r} has no room for {size} more bytes") from None

    @functools.lru_cache(256)  # noqa: B019 - the device lives as long as the process
    def build(self, source: str) -> dict[str, Any]:
        """The kernels of a program by their names. Drivers keep what they build on disk."""
        options = ["-cl-std=CL1.2", "-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * self.gpu.exact_division]
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):  # NVIDIA's log is never empty
            program = cl.Program(self.context, source).build(options)
            if HOPPER_ONLY in source:
                ptx = program.binaries[0].replace(HOPPER_ONLY.encode(), b"")
                ptx = ptx.replace(b".target sm_90", b".target sm_90a")
                program = cl.Program(self.context, [self.handle], [ptx]).build()
        return {kernel.function_name: kernel for kernel in program.all_kernels()}

    def check_groups(self, kernel: Any) -> None:
        """A driver may allow a kernel fewer threads than the device has, as when it needs many registers.

        NVIDIA's is not asked: it fits the registers to the size that a kernel requires.
        """
        info = cl.kernel_work_group_info
        if not self.gpu.ptx:
            most = kernel.get_work_group_info(info.WORK_GROUP_SIZE, self.handle)
            if kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, self.handle)[0] > most:
                raise GroupTooLarge(most)


@functools.cache
def _open() -> Device:
    os.register_at_fork(after_in_child=lambda: _forks.append(None))
    return Device()


def check_process() -> None:
    if _forks:
        raise Error(
            "OpenCL was used before this process was forked, and its drivers do not survive that. "
            "Start processes with multiprocessing's 'spawn' or 'forkserver'"
        )


def current_device() -> Device:
    check_process()
    with COMPILING:
        return _open()
