"""`python -m tests.stored.write` has the installed freetree write its samples, into a folder named for its version.

Run it when a release is made, once beside JAX and once beside torch. It replaces no sample.
"""

import pickle
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import freetree
from tests.stored import objects, references, results, values

PROTOCOLS = 2, 5  # torch.save's, and the latest


def checkpoint(tree):
    with tempfile.TemporaryDirectory() as folder:
        freetree.tree_save(path := Path(folder, "sample"), tree, metadata={"note": "sample"})
        return path.read_bytes()


def unravels(library, tree):
    integration = import_module(f"freetree.compat.optree.integrations.{library}")
    return pickle.dumps([freetree.tree_ravel(tree)[1], integration.tree_ravel(tree)[1]], 5)


def samples():
    for make in results.treedefs, results.functions, results.reports:
        for protocol in PROTOCOLS:
            yield f"{make.__name__}.protocol{protocol}.pickle", pickle.dumps(make(), protocol)
    for group, make in objects.PICKLES.items():
        yield f"{group}.protocol2.pickle", pickle.dumps(make(), 2)
    yield "treedef.json", results.treedefs()["resolved"].to_json().encode()
    yield "class.json", values.config().to_json().encode()
    yield "values.safetensors", checkpoint(values.checkpoint())
    yield "tensors.safetensors", checkpoint(values.tensors())
    if find_spec("jax"):
        import jax.numpy as jnp

        yield "unravel-jax.protocol5.pickle", unravels("jax", [jnp.ones(2, "bfloat16"), jnp.ones((), "float32")])
    if find_spec("torch"):
        import torch

        yield "unravel-torch.protocol5.pickle", unravels("torch", [torch.ones(2).bfloat16(), torch.ones(())])


if __name__ == "__main__":
    folder = Path(__file__).with_name(freetree.__version__)
    folder.mkdir(exist_ok=True)
    for name, content in samples():
        if not (folder / name).exists():
            (folder / name).write_bytes(content)
    (folder / "references.txt").write_text("".join(f"{line}\n" for line in references.record()), "ascii")
