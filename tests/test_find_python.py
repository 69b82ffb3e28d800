"""`.ci/find-python` gives only the kind of interpreter that it was asked for."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

NUMBER = "{}.{}".format(*sys.version_info)
THIS, OTHER_BUILD = (f"{NUMBER}t", NUMBER) if "t" in sys.abiflags else (NUMBER, f"{NUMBER}t")


@pytest.mark.parametrize("version", [THIS, OTHER_BUILD, "3.9" + THIS.removeprefix(NUMBER)])
def test_what_uv_finds_is_checked(tmp_path, version):
    for tool in "cut", "tr":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / "uv").write_text(f'#!/bin/sh\n[ "$2" = install ] || echo "{sys.executable}"\n')
    (tmp_path / "uv").chmod(0o755)
    command = [shutil.which("sh"), ROOT / ".ci/find-python", version]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == ((0, sys.executable) if version == THIS else (1, ""))
    assert version == THIS or f"which is not Python {version}." in done.stderr
