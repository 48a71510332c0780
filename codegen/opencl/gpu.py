"""What the scheduler and the emitter need to know about the device that code is compiled for."""

from dataclasses import dataclass

WARP = 32  # threads that run in step, on a device with `ptx`

# NVIDIA's OpenCL compiles for sm_90, which lacks Hopper's own instructions. So they go through it as comments that
# start like this, and its PTX is then built again for sm_90a.
HOPPER_ONLY = "// sm_90a: "


@dataclass(frozen=True)
class Gpu:
    name: str
    units: int  # compute units
    threads: int  # the most in one work-group; a power of two
    local_bytes: int
    float64: bool
    atomics64: bool
    exact_division: bool  # can round float32 quotients and square roots correctly
    is_cpu: bool  # its work-items are turns of a loop, so writing loops out only slows its compiler
    ptx: int = 0  # NVIDIA's compute capability, such as 90; 0 on a device that takes no inline PTX
    parameters: int = 128  # the most that a kernel may have

    # What `codegen.math` asks of a processor.
    fma = True
    half = True
    x86 = False
    avx512 = scales = False

    @property
    def float_atomics(self) -> bool:
        return self.ptx >= 60

    @property
    def shuffles(self) -> bool:
        return self.ptx >= 70

    @property
    def tensor_cores(self) -> bool:
        return self.ptx >= 80

    @property
    def warp_groups(self) -> bool:
        """Can four warps multiply tiles straight from shared memory? Such a kernel may have 227 KiB of it."""
        return self.ptx == 90

    @property
    def loses_negations(self) -> bool:
        """NVIDIA's assembler fuses max(max(a, -b), c) of signed integers into max(a, b, c), and likewise for min.

        In a loop that ends at `-n`, it may also negate a register that only gets `n` at the end of the first turn.
        """
        return self.ptx >= 90

    @property
    def double_tensor_cores(self) -> bool:
        return self.ptx == 90  # the later ones that are sold for graphics have few float64 units of any kind
