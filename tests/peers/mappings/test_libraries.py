"""resolve_mappings on other libraries' mappings: each comes back whole, or is refused by name."""

import pickle
from dataclasses import dataclass
from types import MappingProxyType

import bidict
import cachetools
import gymnasium.spaces
import immutables
import multidict
import munch
import pytest
from frozendict import frozendict
from requests.structures import CaseInsensitiveDict
from sortedcontainers import SortedDict
from starlette.datastructures import QueryParams
from transformers import BatchEncoding
from transformers.utils import ModelOutput
from werkzeug.datastructures import MultiDict

from freetree import Registry, resolve_mappings, tree_map
from tests.support import same

registry = Registry()
registry.add_resolver(resolve_mappings)

ITEMS = {"z": 1, "a": 2}
SPACES = [("z", gymnasium.spaces.Discrete(2)), ("a", gymnasium.spaces.Discrete(3))]


def mapped(function, tree):
    return tree_map(function, tree, registry=registry)


def filled(mapping):
    mapping.update(ITEMS)
    return mapping


@pytest.mark.parametrize(
    "cls",
    [
        multidict.MultiDict,
        multidict.CIMultiDict,
        bidict.bidict,
        frozendict,
        CaseInsensitiveDict,
        SortedDict,
        immutables.Map,
        munch.Munch,
    ],
)
def test_a_mapping_that_holds_only_its_items_is_mapped(cls):
    result, expected = mapped(lambda x: -x, cls(ITEMS)), cls({"z": -1, "a": -2})
    assert (type(result), list(result.items())) == (cls, list(expected.items()))
    assert pickle.loads(pickle.dumps(result)) == expected


@pytest.mark.parametrize(
    ("mapping", "reason"),
    [
        (multidict.MultiDict([("id", 1), ("id", 2)]), "several values for one key"),
        (multidict.MultiDictProxy(multidict.MultiDict(ITEMS)), "raised TypeError"),
        (QueryParams("id=1&id=2"), "would lose its attribute '_list'"),
        (gymnasium.spaces.Dict(SPACES), "another order"),
        (gymnasium.spaces.Dict(dict(SPACES), seed=1), "would lose its attribute '_np_random'"),
        (SortedDict(len, {"a": 1, "zz": 2}), "would lose its attribute '_key'"),
        (filled(cachetools.LRUCache(8)), "calling it with a dict"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_mapping_that_would_come_back_changed_is_refused(mapping, reason):
    with pytest.raises(TypeError, match=f"{type(mapping).__name__} as a mapping node.*{reason}.*register_pytree_node"):
        mapped(same, mapping)


def test_spaces_in_sorted_order_are_mapped():
    spaces = gymnasium.spaces.Dict(dict(SPACES))
    assert list(mapped(same, spaces).items()) == list(spaces.items())


def test_what_a_mapping_derives_from_its_items_follows_them():
    frozen = frozendict(ITEMS)
    hash(frozen)
    assert hash(mapped(lambda x: -x, frozen)) == hash(frozendict(z=-1, a=-2))
    assert mapped(lambda x: -x, bidict.bidict(ITEMS)).inverse[-1] == "z"


def test_a_dict_of_lists_keeps_every_value():
    assert mapped(lambda x: -x, MultiDict([("id", 1), ("id", 2)])).getlist("id") == [-1, -2]


def test_a_tokenizers_batch_keeps_its_encodings():
    encodings = [object()]
    batch = mapped(lambda x: -x, BatchEncoding({"input_ids": [[1, 2]]}, encodings, n_sequences=1))
    assert (type(batch), batch.input_ids, batch.encodings, batch.n_sequences) == (
        BatchEncoding,
        [[-1, -2]],
        encodings,
        1,
    )


def test_a_models_output_keeps_its_fields_and_items_in_step():
    @dataclass
    class Output(ModelOutput):
        logits: object = None
        loss: object = None
        attentions: object = None

    output = mapped(lambda x: -x, Output(logits=1, attentions=(2, 3)))
    assert (output.logits, output.loss, output["attentions"], output.to_tuple()) == (-1, None, (-2, -3), (-1, (-2, -3)))


def test_attribute_access_goes_on_following_the_items():
    config = mapped(lambda x: -x, munch.DefaultMunch("unset", ITEMS))
    config["z"] = 5
    assert (config.z, config.a, config.other) == (5, -2, "unset")


def test_a_proxy_keeps_the_ways_of_its_mapping():
    assert mapped(lambda x: -x, MappingProxyType(CaseInsensitiveDict(ITEMS)))["Z"] == -1
