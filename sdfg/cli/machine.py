"""The commands about this machine: its devices, and the cache of compiled code."""

import sdfg
from sdfg.cli.options import Commands, Options, command
from sdfg.codegen import cache as disk
from sdfg.codegen.llvm.cpu import current_cpu
from sdfg.errors import UnsupportedError


def add_commands(commands: Commands) -> None:
    command(commands, devices)
    command(commands, cache).add_argument("--clear", action="store_true", help="delete all its entries first")


def devices(options: Options) -> None:
    """List the CPU and the OpenCL devices."""
    cpu = current_cpu()
    caches = ", ".join(f"L{level} {size >> 10} KiB" for level, size in enumerate((cpu.l1, cpu.l2, cpu.l3), 1))
    print(f"cpu: {cpu.name}, {sdfg.get_num_threads()} threads, vectors of {8 * cpu.vector_bytes} bits, {caches}")
    try:
        from sdfg.codegen.opencl.runtime.device import cl, current_device

        chosen = current_device().handle
    except UnsupportedError as reason:
        print(f"opencl: none; {reason}")
        return
    for first, platform in enumerate(cl.get_platforms()):
        for second, device in enumerate(platform.get_devices()):
            size = f"{device.max_compute_units} units, {device.global_mem_size / 2**30:.1f} GiB"
            used = "the default" if device == chosen else f"for PYOPENCL_CTX={first}:{second}"
            print(f"opencl: {device.name.strip()} ({platform.name}), {size}, {used}")


def cache(options: Options) -> None:
    """Show where compiled code is kept and how much there is, or clear it."""
    for entry in disk.entries() if options.clear else ():
        entry.unlink(missing_ok=True)
    sizes = [entry.stat().st_size for entry in disk.entries()]
    print(f"{disk.directory()}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {disk.LIMIT_BYTES >> 20} MiB")
