"""docs/examples/load_images.py."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import freetree as ft
from docs.examples import load_images
from freetree.testing import assert_trees_equal


def run(*arguments):
    return subprocess.run([sys.executable, load_images.__file__, *arguments], capture_output=True, encoding="utf-8")


def test_with_no_folder_it_draws_one_shows_progress_and_names_the_damaged_file():
    done = run()
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == "loaded 99 of 100 images, in 4 batches of up to (32, 224, 224, 3)"
    assert "100/100" in done.stderr
    assert "0042.jpg': image file is truncated" in done.stderr


def test_the_batches_are_those_of_a_serial_loop(tmp_path):
    load_images.draw_images(tmp_path, 7)
    paths = load_images.find_images(tmp_path)
    with ft.TreeExecutor(workers=3) as executor:
        found = list(load_images.batches(load_images.samples(executor, paths), 3))
    assert_trees_equal(found, list(load_images.batches(map(load_images.load, paths, range(7)), 3)))
    assert [batch["label"] for batch in found] == [["coarse"] * 3, ["fine"] * 3, ["fine"]]


def test_one_picture_gives_one_sample_however_it_was_saved(tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8)
    picture, turned = Image.fromarray(levels), Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    picture.convert("RGB").save(tmp_path / "colour.png")
    picture.save(tmp_path / "GREY.PNG")
    picture.convert("RGBA").save(tmp_path / "alpha.tiff")
    picture.rotate(90, expand=True).save(tmp_path / "phone.png", exif=turned)
    Image.fromarray(levels * np.uint16(257)).save(tmp_path / "deep.png")
    (tmp_path / "._colour.png").write_bytes(b"what macOS leaves in an archive")
    (tmp_path / "notes.txt").write_bytes(b"no image")
    first, *others = [load_images.load(path, 0) for path in load_images.find_images(tmp_path)]
    assert_trees_equal(others, [first] * 4, atol=0.03)


def test_a_fault_that_is_not_a_damaged_file_is_raised(tmp_path, monkeypatch):
    monkeypatch.setattr(load_images, "load", lambda path, seed: path.no_such_attribute)
    with ft.TreeExecutor() as executor, pytest.raises(ft.LeafErrors):
        list(load_images.samples(executor, [tmp_path]))


def test_a_folder_with_nothing_to_load_is_an_error(tmp_path):
    assert "found no image files" in run(tmp_path).stderr
    (tmp_path / "empty.jpg").touch()
    done = run(tmp_path)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "none of the files could be read")
    assert "empty.jpg" in done.stderr
