"""`async_tree_map` beside `asyncio.gather` behind a semaphore."""

import asyncio

from benchmarks.timing import duration, print_table, race, repeated, speedup, verdict
from freetree import async_tree_map

LIMIT = 64


async def _fetch(leaf: int) -> int:
    await asyncio.sleep(0)
    return leaf


async def _gather(leaves: list[int]) -> list[int]:
    semaphore = asyncio.Semaphore(LIMIT)

    async def bounded(leaf: int) -> int:
        async with semaphore:
            return await _fetch(leaf)

    return await asyncio.gather(*map(bounded, leaves))


async def _count_tasks(leaf: int) -> int:
    await asyncio.sleep(0)
    return len(asyncio.all_tasks()) - 1 if leaf % 1000 == 0 else 0


def main() -> None:
    leaves = list(range(100_000))
    ours = (
        "drive(map(f, tree, limit=limit))",
        {"drive": asyncio.run, "map": async_tree_map, "f": _fetch, "limit": LIMIT},
    )
    peer = "drive(gather(tree))", {"drive": asyncio.run, "gather": _gather}
    times = race({"freetree": ours, "gather": peer}, repeated(leaves), rounds=3)
    tasks = max(asyncio.run(async_tree_map(_count_tasks, leaves, limit=LIMIT)))
    met = verdict(speedup(times) >= 1 and tasks <= LIMIT)
    row = ["100,000 leaves that yield once", duration(times["freetree"]), f"{speedup(times):.1f}", tasks, f"1, {met}"]
    print_table("Coroutines", ["Case", "Time", "Over `gather`", "Most tasks alive", "Target"], [row])
