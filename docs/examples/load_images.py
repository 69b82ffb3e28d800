"""A data loader: decode and augment a folder of images on every core, and stack them in batches.

    pip install pillow numpy tqdm
    python load_images.py photos/

Each image is labelled by the folder that holds it. Given no folder, this draws a small one of its own.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import freetree as ft

SIDE = 224
DAMAGE = OSError, SyntaxError, ValueError, Image.DecompressionBombError  # what Pillow raises for a bad file
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # ImageNet's

Tree = dict[str, Any]


def find_images(folder: Path) -> list[Path]:
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes and path.is_file())


def load(path: Path, seed: int) -> Tree:
    """One sample. It has a generator of its own, so it is the same whichever thread makes it."""
    random = np.random.default_rng(seed)
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I;16"):  # convert() would clip these to white
        image = image.point(lambda level: level / 257)
    side = min(image.size) * random.uniform(0.6, 1)
    left, top = (random.uniform(0, length - side) for length in image.size)
    crop = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    flipped = random.random() < 0.5
    pixels = np.asarray(crop)[:, :: -1 if flipped else 1] * np.float32(random.uniform(0.8, 1.2) / 255)
    return {"image": (pixels - MEAN) / DEVIATION, "flipped": flipped, "label": path.parent.name}


def samples(executor: ft.TreeExecutor, paths: list[Path], *, progress: bool = False) -> Iterator[Tree]:
    try:
        yield from executor.imap(load, paths, range(len(paths)), progress=progress, errors="collect")
    except ft.LeafErrors as group:
        if not all(isinstance(error, DAMAGE) for error in group.exceptions):
            raise
        for index, error in group.failures.items():
            print(f"skipped {str(paths[index])!r}: {error}", file=sys.stderr)


def batches(stream: Iterable[Tree], size: int) -> Iterator[Tree]:
    stream = iter(stream)
    while batch := list(islice(stream, size)):  # from Python 3.12, itertools.batched
        yield ft.tree_stack(batch)


def draw_images(folder: Path, count: int) -> None:
    """JPEG files of about the size of ImageNet's, in two classes."""
    random = np.random.default_rng(0)
    for index in range(count):
        label, cells = ("coarse", 12) if index % 2 else ("fine", 120)
        picture = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8)).resize((500, 375))
        (folder / label).mkdir(exist_ok=True)
        picture.save(folder / label / f"{index:04}.jpg", quality=90)


def run(folder: Path, size: int) -> None:
    paths = find_images(folder)
    if not paths:
        sys.exit(f"found no image files under {str(folder)!r}")
    with ft.TreeExecutor() as executor:
        shapes = [batch["image"].shape for batch in batches(samples(executor, paths, progress=True), size)]
    if not shapes:
        sys.exit("none of the files could be read")
    loaded = sum(shape[0] for shape in shapes)
    print(f"loaded {loaded} of {len(paths)} images, in {len(shapes)} batches of up to {shapes[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--batch", type=int, default=32, help="images in a batch (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.batch < 1:
        parser.error("--batch must be 1 or more")
    if arguments.folder:
        return run(arguments.folder, arguments.batch)
    with tempfile.TemporaryDirectory() as name:
        print("no folder was given, so these are 100 drawn images, one of them cut short")
        draw_images(Path(name), 100)
        damaged = Path(name, "fine", "0042.jpg")
        damaged.write_bytes(damaged.read_bytes()[:5000])
        run(Path(name), arguments.batch)


if __name__ == "__main__":
    main()
