"""Runs the OpenCL schedules' tests on Oclgrind, and fails if it reports a race or a stray access.

apt-get install oclgrind
python tools/check_with_oclgrind.py [pytest's options]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parent.parent / "tests/codegen/opencl/test_opencl_schedules.py"
LIBRARY = os.environ.get("OCLGRIND_LIBRARY", "/usr/lib/oclgrind/liboclgrind-rt-icd.so")
KERNELS = "(reduce or scan or sort or matmul or transpose or atomic) and not large"


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "oclgrind.icd").write_text(LIBRARY)
        log = Path(folder, "log")
        log.touch()
        settings = {"OCL_ICD_VENDORS": folder, "PYOPENCL_CTX": "Oclgrind", "OCLGRIND_DATA_RACES": "1"}
        settings["OCLGRIND_LOCAL_MEM_SIZE"] = str(48 << 10)  # as on a GPU
        settings["PYOPENCL_BUILD_OPTIONS"] = "-cl-opt-disable"  # it lacks some of the optimiser's intrinsics
        command = [sys.executable, "-m", "pytest", "-q", TESTS, "-k", KERNELS, *sys.argv[1:]]
        tests = subprocess.run(command, env=os.environ | settings | {"OCLGRIND_LOG": str(log)}, check=False)
        report = log.read_text()
    print(report[:4000] or "Oclgrind reported nothing")
    return bool(tests.returncode or report)


if __name__ == "__main__":
    sys.exit(main())
