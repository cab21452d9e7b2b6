"""Writes .h5 files in the layout of Keras 1 and 2."""

import json

import h5py
import numpy as np


def sequential(*layers, name="model"):
    return {"class_name": "Sequential", "config": {"name": name, "layers": [*layers]}}


def dense(name, **settings):
    settings |= {"name": name, "units": 4, "use_bias": False, "batch_input_shape": [None, 4]}
    return {"class_name": "Dense", "config": settings}


def write_h5(path, config, layers, storage=None, userblock_size=None, **attributes):
    """`layers` has each one's arrays by their names. With no config, the file is weights alone."""
    with h5py.File(path, "w", userblock_size=userblock_size) as file:
        file.attrs.update(attributes | ({"model_config": json.dumps(config)} if config else {}))
        top = file.create_group("model_weights") if config else file
        top.attrs["layer_names"] = np.array(list(layers), "S")
        for layer, weights in layers.items():
            group = top.create_group(layer)
            group.attrs["weight_names"] = np.array(list(weights), "S")
            for name, array in weights.items():
                group.create_dataset(name, data=array, **storage or {})
    return path


def keras_1(suffix=""):
    """A config in Theano's order, and weights. TensorFlow ends their names in ":0"."""
    random = np.random.default_rng(0)
    conv = {"nb_filter": 2, "nb_row": 3, "nb_col": 2, "dim_ordering": "th", "subsample": [1, 1]}
    conv |= {"border_mode": "valid", "init": "uniform", "batch_input_shape": [None, 1, 5, 4]}
    lstm = {"output_dim": 2, "inner_activation": "hard_sigmoid", "consume_less": "cpu"}
    layers = [
        {"class_name": "Convolution2D", "config": {"name": "conv", **conv}},
        {"class_name": "Reshape", "config": {"name": "steps", "target_shape": [6, 3]}},
        {"class_name": "LSTM", "config": {"name": "lstm", **lstm}},
    ]
    parts = {"W": (3, 2), "U": (2, 2), "b": (2,)}
    shapes = {
        "conv": {"W": (2, 1, 3, 2), "b": (2,)},
        "lstm": {f"{part}_{gate}": shape for gate in "icfo" for part, shape in parts.items()},
    }
    weights = {
        layer: {f"{layer}_{key}{suffix}": random.normal(size=own[key]).astype("f4") for key in own}
        for layer, own in shapes.items()
    }
    return {"class_name": "Sequential", "config": layers}, weights
