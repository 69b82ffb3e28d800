"""Equinox and Optax, saved and resumed with no helper code."""

import equinox as eqx
import jax
import optax
import pytest

from freetree import tree_load, tree_save

OPTIMIZER = optax.inject_hyperparams(optax.adamw)(optax.cosine_decay_schedule(0.1, 10))


def start(seed):
    key, for_model = jax.random.split(jax.random.key(seed))
    model = eqx.nn.MLP(3, 1, 8, 2, key=for_model)
    return model, OPTIMIZER.init(eqx.filter(model, eqx.is_array)), key


@eqx.filter_jit
def step(model, state, key):
    key, for_data = jax.random.split(key)
    grads = eqx.filter_grad(lambda model: (jax.vmap(model)(jax.random.normal(for_data, (4, 3))) ** 2).mean())(model)
    updates, state = OPTIMIZER.update(grads, state, eqx.filter(model, eqx.is_array))
    return eqx.apply_updates(model, updates), state, key


@pytest.mark.parametrize("shard_size", [None, 300])
def test_training_resumes_bit_for_bit(tmp_path, shard_size):
    run = step(*step(*start(0)))
    tree_save(tmp_path / "m", run, max_shard_size=shard_size)
    resumed = tree_load(tmp_path / "m", like=eqx.filter_eval_shape(start, 1))
    assert eqx.tree_equal(step(*step(*resumed)), step(*step(*run)), typematch=True)
    with pytest.raises(ValueError, match="pass like="):
        tree_load(tmp_path / "m")


class Counted(eqx.Module):
    w: jax.Array
    step: int = eqx.field(static=True)


def test_a_modules_static_field_must_be_the_files(tmp_path):
    tree_save(tmp_path / "m", [Counted(w := jax.numpy.ones(2), 5000)])
    with pytest.raises(ValueError, match=r"at \[0\], like has the static data .*0.*, but the file has .*5000"):
        tree_load(tmp_path / "m", like=[Counted(w, 0)])
