"""tree_update on other libraries' configurations: each is merged by its own rules, or refused."""

import copy

import munch
import numpy as np
import pytest
from ml_collections import ConfigDict, FieldReference, FrozenConfigDict
from omegaconf import OmegaConf, errors
from transformers import BatchEncoding, GPT2Config

from freetree import HOLE, Registry, StructureError, resolve_mappings, tree_update

OPEN = Registry()
OPEN.add_resolver(resolve_mappings)
ITEMS = {"opt": {"lr": 0.1, "decay": 0.5}, "sizes": [1, 2], "seed": 1}
KINDS = [ConfigDict, OmegaConf.create, munch.munchify, BatchEncoding]


@pytest.mark.parametrize("registry", [None, OPEN])
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("make", KINDS)
def test_a_configuration_is_merged_and_left_as_it_was(make, strict, registry):
    base, expected = make(copy.deepcopy(ITEMS)), make(ITEMS | {"opt": {"lr": 0.2, "decay": 0.5}, "sizes": [1, 3]})
    for update in (
        {"opt": {"lr": 0.2}, "sizes": [HOLE, 3], "seed": HOLE},
        make({"opt": {"lr": 0.2}, "sizes": [1, 3]}),
    ):
        if registry is OPEN and OmegaConf.is_config(update):
            continue  # that registry refuses to flatten one
        result = tree_update({"k": base}, {"k": update}, strict=strict, registry=registry)["k"]
        assert (type(result), result, base) == (type(base), expected, make(ITEMS))


@pytest.mark.parametrize("make", KINDS)
def test_a_new_key_is_added_unless_the_update_is_strict(make):
    assert dict(tree_update(make(ITEMS), {"opt": {"eps": 2}})["opt"]) == ITEMS["opt"] | {"eps": 2}
    for update in {"opt": {"eps": 2}}, make({"opt": {"eps": 2}}):
        with pytest.raises(StructureError, match=r"sets \['opt'\]\['eps'\]"):
            tree_update(make(ITEMS), update, strict=True)


@pytest.mark.parametrize("make", KINDS)
def test_a_configuration_is_an_update_for_a_dict(make):
    assert tree_update(ITEMS, make({"opt": {"lr": 0.2}})) == ITEMS | {"opt": {"lr": 0.2, "decay": 0.5}}


def test_a_config_dict_keeps_its_references_its_lock_and_its_types():
    width, table = FieldReference(8), np.zeros(2)
    base = ConfigDict({"width": width, "net": {"hidden": width * 4, "table": table}}).lock()
    result = tree_update(base, {"width": 16})
    assert (result.net.hidden, base.net.hidden, result.is_locked) == (64, 32, True)
    assert result.net.table is table
    for error, update in (KeyError, {"wdith": 1}), (TypeError, {"width": "wide"}):
        with pytest.raises(error, match=r"update 1 at \['k'\], to a copy of the ConfigDict"):
            tree_update({"k": base}, {"k": update})
    with pytest.raises(AttributeError, match="to a copy of the FrozenConfigDict"):
        tree_update(FrozenConfigDict(ITEMS), {"seed": 2})


def test_omegaconf_keeps_its_interpolations_its_flags_and_its_missing_values():
    base = OmegaConf.create({"net": {"w": 8, "hidden": "${net.w}", "path": "???"}, "name": "run"})
    OmegaConf.set_readonly(base, True)
    OmegaConf.set_struct(base, True)
    for update in {"net": {"w": 64}}, OmegaConf.create({"net": {"w": 64}, "name": "${net.w}"}):
        result = tree_update(base, update, strict=True)
        assert OmegaConf.to_container(result) == OmegaConf.to_container(OmegaConf.merge(base, update))
        assert (result.net.hidden, base.net.hidden, OmegaConf.is_readonly(result)) == (64, 8, True)
    with pytest.raises(errors.ConfigKeyError, match="to a copy of the DictConfig"):
        tree_update(base, {"depth": 2})


def test_a_transformers_configuration_is_never_replaced_by_a_part_of_it():
    with pytest.raises((TypeError, ValueError), match="is not a field|cannot be merged"):  # noqa: RUF043
        tree_update({"model": GPT2Config()}, {"model": {"n_layer": 2}})
