"""The smallest native modules of each framework."""

import numpy as np


def scaler(backend, weight, shift=0.0):
    """Computes `weight * x + shift`, where only the weight is trained."""
    weight, shift = np.array(weight, np.float32), np.array(shift, np.float32)
    if backend.name == "torch":
        import torch

        class Scaler(torch.nn.Module):
            def forward(self, x):
                return self.weight * x + self.shift

        module = Scaler()
        module.weight = torch.nn.Parameter(torch.tensor(weight))
        module.register_buffer("shift", torch.tensor(shift))
    else:
        import tensorflow as tf

        class Scaler(tf.Module):
            def __call__(self, x):
                return self.weight * x + self.shift

        module = Scaler()
        module.weight, module.shift = tf.Variable(weight), tf.Variable(shift, trainable=False)
    return module
