"""`make bench-wheel`: whether a wheel keeps its speed on other patch releases than the one that built it."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path
from statistics import geometric_mean

from benchmarks.timing import print_table, race_all, repeated, verdict

ROOT = Path(__file__).parent.parent
RELEASES = OLDEST, _, NEWEST = "3.14.2t", "3.14.4t", "3.14.7t"
PAIRS = [(NEWEST, release) for release in RELEASES] + [(OLDEST, NEWEST)]  # built on, and run on
STATEMENTS = {
    "flatten": "tree_flatten(tree)",
    "unflatten": "tree_unflatten(treedef, leaves)",
    "map": "tree_map(same, tree)",
    "map, two trees": "tree_map(second, tree, tree)",
}
LAUNCHES, TARGET = 5, 0.9


def home(release: str) -> Path:
    return ROOT / "build" / f"wheel-{release}"


def build(release: str) -> None:
    """Make an environment of that release, and unpack beside it a wheel that it has built."""
    folder = home(release)
    pip = [folder / "env/bin/python", "-m", "pip", "--quiet"]
    if not (folder / "env").exists():
        python = subprocess.check_output(["sh", ".ci/find-python", release], cwd=ROOT, text=True).strip()
        subprocess.run([python, "-m", "venv", folder / "env"], check=True)
    subprocess.run([*pip, "install", "--group=build"], cwd=ROOT, check=True)
    for old in "dist", "unpacked":
        shutil.rmtree(folder / old, ignore_errors=True)
    options = "--no-deps", "--no-build-isolation", f"-Cbuild-dir={folder / 'objects'}", f"-w{folder / 'dist'}"
    path = os.pathsep.join([str(folder / "env/bin"), os.environ["PATH"]])
    subprocess.run([*pip, "wheel", *options, ROOT], env=os.environ | {"PATH": path}, check=True)
    (wheel,) = (folder / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "unpacked")


def measure() -> None:
    """Print the freetree at hand's fast paths, and its seconds for each operation on each of the six trees."""
    import freetree
    from benchmarks.trees import six_trees

    cells = {}
    for name, tree in six_trees().items():
        leaves, treedef = freetree.tree_flatten(tree)
        names = vars(freetree) | {"leaves": leaves, "treedef": treedef, "same": lambda x: x, "second": lambda x, y: y}
        cells[name] = {title: (statement, names) for title, statement in STATEMENTS.items()}, repeated(tree)
    print(json.dumps([freetree._native.fast_paths(), race_all(cells, rounds=4)]))


def launch(built_on: str, run_on: str) -> tuple[dict[str, bool], dict[str, dict[str, float]]]:
    command = [home(run_on) / "env/bin/python", "-c", "from benchmarks.wheel import measure; measure()"]
    environment = os.environ | {"PYTHONPATH": str(home(built_on) / "unpacked")}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


def compare() -> None:
    rows = []
    for built_on, run_on in PAIRS:
        wheel, native = zip(*((launch(built_on, run_on), launch(run_on, run_on)) for _ in range(LAUNCHES)), strict=True)
        fast_paths, trees = wheel[0]
        speeds = [
            geometric_mean(
                min(times[tree][title] for _, times in native) / min(times[tree][title] for _, times in wheel)
                for tree in trees
            )
            for title in STATEMENTS
        ]
        active, met = f"{sum(fast_paths.values())} of {len(fast_paths)}", verdict(min(speeds) >= TARGET)
        rows.append([built_on, run_on, active, *(f"{speed:.2f}" for speed in speeds), f"{TARGET}, {met}"])
    header = ["Built on", "Run on", "Fast paths", *STATEMENTS, "Target"]
    print_table("A wheel's speed over a native build's, as a geometric mean over the six trees", header, rows)
    print(f"\nThe row of {NEWEST} alone compares a build with itself, and so shows the noise.")


if __name__ == "__main__":
    for release in RELEASES:
        build(release)
    compare()
