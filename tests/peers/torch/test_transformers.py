"""Hugging Face's libraries open what we write, and we open what they write. The models are real, and tiny."""

import re

import accelerate.utils
import huggingface_hub
import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

import freetree
from freetree import TreeExecutor, tree_diff, tree_load, tree_save, tree_save_map
from freetree._cli import main
from tests.checkpoints.test_backends import Wire
from tests.support import ROOT

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TIED = {"tie_word_embeddings": True, "bos_token_id": 0, "eos_token_id": 0}
CONFIGS = [GPT2Config(n_positions=8, **SIZES, **TIED), LlamaConfig(intermediate_size=32, **SIZES, **TIED)]

pytestmark = pytest.mark.parametrize("config", CONFIGS, ids=["gpt2", "llama"])
single_and_sharded = pytest.mark.parametrize("shard_size", [10**9, 4000], ids=["single", "sharded"])


def build(config, seed=0):
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def logits(model):
    with torch.no_grad():
        return model(torch.tensor([[1, 7, 3]])).logits.tolist()


def opened(folder):
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight
    return model


@single_and_sharded
def test_transformers_opens_what_we_write(tmp_path, config, shard_size):
    (model := build(config)).config.save_pretrained(tmp_path)
    tree_save(tmp_path, dict(model.state_dict()), max_shard_size=shard_size)
    assert (tmp_path / "model.safetensors").exists() == (shard_size > 4000)
    assert logits(opened(tmp_path)) == logits(model)
    huggingface_hub.load_torch_model(other := build(config, 1), tmp_path)
    assert logits(other) == logits(model)


def test_accelerate_opens_what_we_write(tmp_path, config):
    tree_save(path := tmp_path / "model.safetensors", state := dict(build(config).state_dict()))
    del state["lm_head.weight"]
    assert tree_diff(accelerate.utils.load_state_dict(str(path)), state) == []


@single_and_sharded
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_we_open_what_save_pretrained_writes(tmp_path, config, shard_size, device):
    (model := build(config)).save_pretrained(tmp_path, max_shard_size=shard_size)
    with torch.device(device):
        like = build(config, 1).state_dict()
    assert tree_diff(tree_load(tmp_path, like=like), model.state_dict()) == []


@single_and_sharded
def test_the_command_merges_two_models_into_one_that_opens(tmp_path, config, shard_size):
    a, b = build(config), build(config, 1)
    a.save_pretrained(tmp_path / "a", max_shard_size=shard_size)
    tree_save(tmp_path / "b", b.state_dict())
    words = [
        "map",
        "(a + b) / 2",
        tmp_path / "a",
        tmp_path / "b",
        "-o",
        tmp_path / "out",
        f"--max-shard-size={shard_size}",
    ]
    assert main(list(map(str, words))) == 0
    a.load_state_dict(freetree.tree_map(lambda x, y: (x + y) / 2, a.state_dict(), b.state_dict()))
    assert logits(opened(tmp_path / "out")) == logits(a)


def test_lazy_tensors_go_to_a_backend_as_references_unless_they_were_written_to(tmp_path, config):
    tree_save(tmp_path / "in", build(config).state_dict())
    lazy = tree_load(tmp_path / "in", lazy=True, library="torch")
    for is_written in False, True:
        lazy["lm_head.weight"].data.add_(is_written)
        with TreeExecutor(1, backend=(wire := Wire())) as executor:
            tree_save_map(tmp_path / "out", torch.neg, lazy, executor=executor, where="lm_head.*")
        assert torch.equal(tree_load(tmp_path / "out", library="saved")["lm_head.weight"], -lazy["lm_head.weight"])
        assert (wire.sizes[0] > lazy["lm_head.weight"].nbytes) == is_written


def test_the_recipe_converts_a_file_from_torch_save(tmp_path, config, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save((model := build(config)).state_dict(), "pytorch_model.bin")
    (recipe,) = re.findall(
        r"```python\n(state = torch\.load.*?)```", (ROOT / "docs/recipes.md").read_text("utf-8"), re.S
    )
    exec(recipe, {"torch": torch, "ft": freetree})
    model.config.save_pretrained("model")
    assert logits(opened("model")) == logits(model)
