"""The data loader of docs/examples, beside the same loader on a thread pool and on a process pool."""

import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from benchmarks.timing import duration, print_table, race, repeated
from docs.examples.load_images import batches, draw_images, find_images, load, samples
from freetree import TreeExecutor

WORKERS, IMAGES, BATCH, CHUNK = 2, 256, 32, 4


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        TreeExecutor(workers=WORKERS) as executor,
        ThreadPoolExecutor(WORKERS) as threads,
        ProcessPoolExecutor(WORKERS) as processes,
    ):
        draw_images(Path(folder), IMAGES)
        seeds = range(IMAGES)
        streams = {
            "A plain loop": lambda paths: map(load, paths, seeds),
            "`imap`": lambda paths: samples(executor, paths),
            "A thread pool": lambda paths: threads.map(load, paths, seeds, buffersize=BATCH),
            "A process pool": lambda paths: processes.map(
                load, paths, seeds, chunksize=CHUNK, buffersize=BATCH // CHUNK
            ),
        }
        statement = f"for batch in batches(stream(tree), {BATCH}): pass"
        contenders = {name: (statement, {"batches": batches, "stream": stream}) for name, stream in streams.items()}
        times = race(contenders, repeated(find_images(Path(folder))), rounds=7)
    rows = [[name, duration(time / IMAGES), f"{times['A plain loop'] / time:.2f}"] for name, time in times.items()]
    title = f"A data loader: {IMAGES} drawn JPEG files of 500 by 375, on {WORKERS} workers that have already started"
    print_table(title, ["Loader", "For each image", "Over the plain loop"], rows)
