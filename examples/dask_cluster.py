"""Runs a jitted function over an array that is larger than a worker's memory, on dask.distributed.

python examples/dask_cluster.py                                # a local cluster, with a worker for each core
python examples/dask_cluster.py --scheduler tcp://HOST:8786    # a cluster that is running; its workers need sdfg

The job finds, for each of many random points, the soft minimum of its distances to some centres, and gives the
mean. It runs once in plain NumPy and once under `sdfg.jit`. Both times include making the points, block by block.
"""

import argparse
import time

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import sdfg

DIMENSIONS, CENTRES = 16, 32
BLOCK_ROWS = 1 << 15


def soft_distance(points, centres):
    distances = np.sqrt(((points[:, None, :] - centres) ** 2).sum(axis=-1))
    nearest = distances.min(axis=1, keepdims=True)
    return nearest[:, 0] - np.log(np.exp(nearest - distances).sum(axis=1))


def use_one_thread():
    """Dask runs a task on each core already, so threads within a task would only get in each other's way."""
    sdfg.set_num_threads(1)


def mean_over(function, rows):
    """The answer, and the seconds that it took. No worker ever holds more than a few blocks."""
    centres = np.random.default_rng(0).random((CENTRES, DIMENSIONS), np.float32)
    points = da.random.default_rng(1).random((rows, DIMENSIONS), np.float32, chunks=(BLOCK_ROWS, DIMENSIONS))
    distances = points.map_blocks(function, centres=centres, drop_axis=1, meta=np.empty(0, np.float32))
    started = time.perf_counter()
    return float(distances.mean(dtype=np.float64).compute()), time.perf_counter() - started


def compare(client, gigabytes):
    rows = int(gigabytes * 1e9) // (4 * DIMENSIONS)
    client.register_worker_callbacks(use_one_thread)  # also for workers that join or restart later
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limit = max(worker["memory_limit"] for worker in workers)
    print(f"{rows:,} points, {gigabytes:g} GB, on {len(workers)} workers of up to {limit / 1e9:.2g} GB")
    mean_over(soft_distance, len(workers) * BLOCK_ROWS)  # so that neither time holds the workers' imports

    expected, plain = mean_over(soft_distance, rows)
    print(f"NumPy     {expected:.6f} in {plain:.2f} s")
    found, jitted = mean_over(sdfg.jit(soft_distance, dynamic=True), rows)
    print(f"sdfg.jit  {found:.6f} in {jitted:.2f} s, compilation included: {plain / jitted:.1f} times as fast")
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="use this cluster, and start none")
    parser.add_argument("--gigabytes", type=float, default=0.7, help="the size of the array (default: 0.7)")
    parser.add_argument("--workers", type=int, default=sdfg.get_num_threads(), help="of the local cluster")
    parser.add_argument("--memory", default="600MB", help="of each local worker (default: 600MB)")
    options = parser.parse_args()
    local = {"n_workers": options.workers, "threads_per_worker": 1, "memory_limit": options.memory}
    if options.scheduler:
        with Client(options.scheduler) as client:
            compare(client, options.gigabytes)
    else:
        with (
            LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **local) as cluster,
            Client(cluster) as client,
        ):
            compare(client, options.gigabytes)


if __name__ == "__main__":
    main()
