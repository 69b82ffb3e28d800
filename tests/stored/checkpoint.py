"""What the stored checkpoints hold. They name classes in this module, so only add to it."""

from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from datetime import datetime, timedelta, timezone
from enum import Enum, Flag
from pathlib import Path

import ml_dtypes
import numpy as np

from freetree import HOLE, PyTree

Moments = namedtuple("Moments", "mean count")
Phase = Enum("Phase", "WARM")
Access = Flag("Access", "READ WRITE")


class Layer(PyTree):
    weight: np.ndarray
    name: str = "dense"


EMBEDDING = np.arange(6, dtype="<f4").reshape(2, 3)
STATE = OrderedDict(z=np.array([1.5], ml_dtypes.bfloat16), a=np.array(True))
STATE._metadata = OrderedDict(z={"version": [1]})
TREE = {
    "model": [Layer(EMBEDDING), Layer(EMBEDDING, "head"), STATE],
    "model.0.weight": np.zeros((0, 2), "i1"),
    "optimizer": (Moments(np.arange(2, dtype="<i8"), 7), None, HOLE, deque([0.5], 2), defaultdict(list, {(1, "é"): 0})),
    "values": [
        *(2**70, float("inf"), "\ud800", b"\0", 1j, ..., {1}, frozenset({2}), Phase.WARM, Access(3), int),
        *(np.float16(2), np.dtype("f4"), Path("runs/a"), timedelta(minutes=90)),
    ],
}
# Version 2 adds these values.
TREE_2 = TREE | {
    "more": [Counter({3: 1}), datetime(2025, 11, 2, 1, fold=1, tzinfo=timezone(timedelta(hours=-5), "EST"))]
}
