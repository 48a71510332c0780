"""Between NumPy's arrays and the device's."""

import contextlib
import copyreg
import ctypes
import math
import operator
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from sdfg.arrays import as_array
from sdfg.device_array import DeviceArray, dense_layout, layout
from sdfg.errors import GraphError
from sdfg.frontend.dispatch import is_complex
from sdfg.ir.types import DType, to_dtype


def _supported(dtype: Any) -> DType:
    try:
        return to_dtype(dtype)
    except GraphError as fault:
        if is_complex(dtype):  # for sdfg.jit, which takes it as pairs
            return np.dtype(str(np.dtype(dtype).name))
        raise TypeError(str(fault)) from None


def to_device(array: Any) -> DeviceArray:
    """A row-major copy on the OpenCL device. An array that is there already is returned as it is."""
    from sdfg.codegen.opencl.runtime.device import current_device
    from sdfg.codegen.opencl.runtime.memory import upload

    if isinstance(array, DeviceArray):
        return array
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("got a masked array, whose mask would be lost; pass its .filled()")
    data = np.asarray(as_array(array))
    dtype = _supported(data.dtype)
    return DeviceArray(upload(current_device(), np.asarray(data, dtype, order="C")), dense_layout(dtype, data.shape))


# The values travel, and go to the device of the process that receives them.
copyreg.pickle(DeviceArray, lambda array: (to_device, (np.asarray(array),)))


def device_zeros(shape: Any, dtype: Any = "float64") -> DeviceArray:
    """As `np.zeros`, on the OpenCL device."""
    from sdfg.codegen.opencl.runtime.device import current_device
    from sdfg.codegen.opencl.runtime.memory import zeros

    sizes, dtype = tuple(map(operator.index, shape if np.iterable(shape) else (shape,))), _supported(dtype)
    if any(size < 0 for size in sizes):
        raise ValueError(f"an array's sizes must not be negative; got {sizes}")
    return DeviceArray(zeros(current_device(), math.prod(sizes) * dtype.itemsize), dense_layout(dtype, sizes))


@contextlib.contextmanager
def mirrored(values: Mapping[str, Any], written: Collection[str]) -> Iterator[dict[str, Any]]:
    """The values with copies on the device for NumPy's arrays. What is written there goes back afterwards."""
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    mirrors: dict[str, DeviceArray] = {}
    for cluster in _clusters(arrays):
        mirrors |= _copied_together(cluster)
    yield {**values, **mirrors}
    for name in mirrors.keys() & written:
        arrays[name][...] = np.asarray(mirrors[name])


def _clusters(arrays: Mapping[str, NDArray[Any]]) -> list[dict[str, NDArray[Any]]]:
    """The arrays, in runs whose ranges of addresses meet."""
    clusters: list[dict[str, NDArray[Any]]] = []
    reached = 0
    for name, array in sorted(arrays.items(), key=lambda item: byte_bounds(item[1])):
        first, end = byte_bounds(array)
        if array.size == 0:
            clusters.insert(0, {name: array})
            continue
        clusters += [{}] * (first >= reached)
        clusters[-1][name], reached = array, max(reached, end)
    return clusters


def _copied_together(cluster: Mapping[str, NDArray[Any]]) -> dict[str, DeviceArray]:
    """Copies with the same strides and distances, so that they overlap just as the originals do."""
    from sdfg.codegen.opencl.runtime.device import current_device
    from sdfg.codegen.opencl.runtime.memory import upload

    firsts, ends = zip(*map(byte_bounds, cluster.values()), strict=True)
    first, size = min(firsts), (max(ends) - min(firsts)) * all(array.size for array in cluster.values())
    start = first % max(array.itemsize for array in cluster.values())  # keeps every element aligned
    buffer = upload(current_device(), np.frombuffer((ctypes.c_char * size).from_address(first), np.uint8), start)
    return {
        name: DeviceArray(buffer, layout(a.dtype, a.shape, a.strides, start + a.ctypes.data - first, a.flags.writeable))
        for name, a in cluster.items()
    }
