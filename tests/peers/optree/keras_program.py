"""A Keras program that knows nothing of freetree. Given a file to save its model in, it prints its numbers as JSON."""

import json
import sys

import keras
import numpy as np
from keras import layers


class Gate(layers.Layer):
    """Its sublayers are in the lists and dicts that Keras tracks, which it registers as nodes."""

    def __init__(self, **options):
        super().__init__(**options)
        self.parts = {"value": [layers.Dense(4), layers.Dense(4)], "gate": layers.Dense(4, activation="sigmoid")}

    def build(self, shapes):
        for layer in keras.tree.flatten(self.parts):
            layer.build(shapes["x"])

    def call(self, inputs):
        first, second = (layer(inputs["x"]) for layer in self.parts["value"])
        return {"open": first * self.parts["gate"](inputs["by"]), "shut": second}


keras.utils.set_random_seed(0)
inputs = {
    "user": {"history": keras.Input((4,), name="history"), "age": keras.Input((1,), name="age")},
    "item": [keras.Input((3,), name="text"), keras.Input((2,), name="price")],
}
hidden = layers.Dense(4, activation="tanh")(layers.Concatenate()(keras.tree.flatten(inputs)))
gated = Gate()({"x": hidden, "by": inputs["user"]["history"]})
outputs = {
    "score": layers.Dense(1, name="score")(gated["open"]),
    "extra": {"stay": layers.Dense(2, name="stay")(gated["shut"]), "buy": layers.Dense(1, name="buy")(hidden)},
}
model = keras.Model(inputs, outputs)
model.compile("adam", loss={"score": "mse", "extra": {"stay": "mae", "buy": "mse"}})

random = np.random.default_rng(0)
x, y = keras.tree.map_structure(lambda tensor: random.random((16, tensor.shape[1]), "float32"), (inputs, outputs))
numbers = {"untrained": model(x), "history": model.fit(x, y, batch_size=8, epochs=3, verbose=0).history}
numbers["predicted"] = model.predict(x, verbose=0)
model.save(sys.argv[1])
loaded = keras.saving.load_model(sys.argv[1], custom_objects={"Gate": Gate})
numbers["loaded"] = loaded.predict(x, verbose=0)
numbers["resumed"] = loaded.fit(x, y, batch_size=8, verbose=0).history
numbers["library"] = sys.modules["optree"].__name__
print(json.dumps(numbers, default=lambda array: array.tolist()))
