"""The pool reader's memory, over one whole epoch of a small pool and of a large one."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from hzlib.config.pool import PoolSettings
from hzlib.store.pool import write_pool
from hzlib.store.pool_reader import PoolReader

SIZES = 10_000, 100_000
BATCH = 50
TARGET = 1.2


def read_epoch(folder: Path) -> tuple[float, float, float]:
    """The process's resident memory in MB before and at its peak, and µs of CPU for each system."""
    process = psutil.Process()
    before = peak = process.memory_info().rss
    started = time.process_time()
    with PoolReader(folder, seed=0, batch=BATCH) as reader:
        for step in range(len(reader) // BATCH):
            reader.batch(step)
            peak = max(peak, process.memory_info().rss)
        return before / 1e6, peak / 1e6, 1e6 * (time.process_time() - started) / len(reader)


def main() -> None:
    print("| Systems | On disk, MB | Peak memory, MB | Above the imports, MB | µs a system |")
    print("|---|---|---|---|---|")
    peaks, growths = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for size in SIZES:
            write_pool(folder, PoolSettings(size=size), seed=0)
            disk = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                before, peak, pace = fresh.submit(read_epoch, folder).result()
            peaks.append(peak)
            growths.append(peak - before)
            print(f"| {size:,} | {disk:.0f} | {peak:.1f} | {peak - before:.1f} | {pace:.0f} |")
    print(f"\nLarge pool / small pool: {peaks[1] / peaks[0]:.2f} (target ≤ {TARGET})", end="; ")
    print(f"above the imports: {growths[1] / growths[0]:.2f}")


if __name__ == "__main__":
    main()
