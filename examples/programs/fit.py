"""Fits a line with JAX, which makes its calls from many threads."""

import os

# By default JAX takes most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax  # noqa: E402

assert jax.default_backend() == "gpu", "JAX has fallen back to the CPU"
xs = jax.numpy.linspace(-1, 1, 4096)


def error(line: jax.Array) -> jax.Array:
    return ((line[0] * xs + line[1] - (3 * xs + 2)) ** 2).mean()


step = jax.jit(lambda line: line - 0.5 * jax.grad(error)(line))
line = jax.numpy.zeros(2)
for _ in range(50):
    line = step(line)
print(f"y = {line[0]:.2f} x + {line[1]:.2f}")
