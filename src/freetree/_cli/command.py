"""The command line, and what becomes of a mistake."""

import argparse
import math
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from freetree._base.errors import clip
from freetree._base.text import inert

_EXAMPLES = {
    "show": """\
  freetree show model.safetensors
  freetree show models/gpt2 --where "h.0.**"
""",
    "diff": """\
  freetree diff before.safetensors after.safetensors
  freetree diff models/base models/tuned --atol 1e-4
""",
    "map": """\
  freetree map "0.9 * a + 0.1 * b" models/base models/tuned -o models/mixed
  freetree map "a.astype(bfloat16)" model.safetensors -o shards --max-shard-size 2GB
  freetree map "np.clip(a, -1, 1)" model.safetensors -o model.safetensors --where "**.bias"
""",
    "info": """\
  freetree info pandas
""",
}
_PATH = "a safetensors file, a shard index or a model's folder"
_WHERE = 'flat names, such as "h.*.attn.**"; may be repeated, and "!..." excludes'
_UNITS = {"": 1, **{unit: 1000**power for power, unit in enumerate("KMGT", 1)}}
_UNITS |= {f"{unit}I": 1024**power for power, unit in enumerate("KMGT", 1)}


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,30}(?:\.\d+)?) ?([KMGT]I?|)B?", text.upper(), re.ASCII)
    if not found or (size := round(float(found[1]) * _UNITS[found[2]])) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 5GB, 512MiB or 1000000")
    return int(size)


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


_tolerance.__name__ = "tolerance"  # for argparse's message


def _parser() -> argparse.ArgumentParser:
    plain: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = argparse.ArgumentParser(
        "freetree",
        description="Look at, compare and transform checkpoints, however large.",
        epilog="examples:\n" + "".join(text.splitlines(True)[0] for text in _EXAMPLES.values()),
        **plain,
    )
    parser.set_defaults(command="info", modules=[])
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(name: str, summary: str, more: str = "") -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}.{more and chr(10) * 2 + more}"
        made = commands.add_parser(
            name, help=summary, description=description, epilog=f"examples:\n{_EXAMPLES[name]}", **plain
        )
        made.set_defaults(command=name)
        return made

    show = command("show", "print a checkpoint's names, dtypes, shapes and sizes")
    show.add_argument("path", metavar="PATH", help=_PATH)
    show.add_argument("--where", metavar="PATTERN", action="append", help=f"show only these {_WHERE}")

    diff = command(
        "diff",
        "print how two checkpoints differ",
        "The exit status is 0 if they do not, 1 if they do, and 2 for trouble.",
    )
    diff.add_argument("a", metavar="A", help=_PATH)
    diff.add_argument("b", metavar="B", help="another")
    diff.add_argument("--rtol", type=_tolerance, default=0.0, help="allow this much, times the size of B's element")
    diff.add_argument("--atol", type=_tolerance, default=0.0, help="allow this much more")

    mapper = command(
        "map",
        "write a checkpoint that is computed from others",
        "EXPR is computed for each floating-point tensor, and all else is copied from A.\n"
        "From a model's folder to a folder, the configuration and tokenizer are copied too.",
    )
    mapper.add_argument("expression", metavar="EXPR", help="Python, in a, b, ..., np and dtypes such as bfloat16")
    mapper.add_argument("first", metavar="A", help=_PATH)
    mapper.add_argument("rest", metavar="B", nargs="*", default=[], help="more, with the same names and shapes")
    mapper.add_argument("-o", "--output", metavar="OUT", required=True, help="a file or a folder; it may be an input")
    mapper.add_argument("--where", metavar="PATTERN", action="append", help=f"compute for these {_WHERE}")
    mapper.add_argument("--max-shard-size", metavar="SIZE", type=_size, help="write shards of at most, say, 5GB")

    info = command("info", "print what a bug report needs", "It is also what no arguments give.")
    info.add_argument("modules", metavar="MODULE", nargs="*", help="import these, to see if one turns the GIL on")
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None and error.strerror:
        text = f"{os.fsdecode(error.filename)!r}: {error.strerror}"
    else:
        text = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
    text = ", ".join([text, *getattr(error, "__notes__", ())])
    return "\n".join(map(inert, clip(text, 2000).split("\n")))


def main(words: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    parser, words = _parser(), sys.argv[1:] if words is None else words
    if words and words[0] not in _EXAMPLES and not words[0].startswith("-"):
        parser.error(
            f"{words[0]!r} is none of {', '.join(_EXAMPLES)}; for a report on a module, write: freetree info MODULE"
        )
    arguments = parser.parse_args(words)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may have letters that the terminal lacks
    try:
        status: int = import_module(f"freetree._cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        print(f"freetree {arguments.command}: {_describe(error)}", file=sys.stderr)
        return 2
