"""Multilayer perceptrons whose weights are one flat vector.

numpy acts on the vector and torch trains it, in the same memory. One tensor costs the Learner far
less than a dozen do, and a saved agent needs only numpy.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from recbandit_envs.core.arrays import Array
from recbandit_envs.core.errors import InputError

MAX_WEIGHTS = 20_000_000
MAX_ACTIVATIONS = 500_000_000


@dataclass(frozen=True)
class Networks:
    """Separate networks over the same input, one for each entry of `outputs`."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: tuple[int, ...]
    activation: Literal["tanh", "relu"]

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's matrix. Its bias follows it in the vector."""
        sizes = ((self.inputs, *self.hidden, outputs) for outputs in self.outputs)
        return [shape for network in sizes for shape in pairwise(network)]

    @cached_property
    def lengths(self) -> list[int]:
        return [length for rows, columns in self.shapes for length in (rows * columns, columns)]

    def check_size(self, rows: int) -> None:
        """Refuse networks that are too large to make, or to pass so many rows through at once."""
        if (weights := sum(self.lengths)) > MAX_WEIGHTS:
            raise InputError(
                f"its networks would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}; "
                "lower the width or the depth"
            )
        if (values := rows * sum(columns for _, columns in self.shapes)) > MAX_ACTIVATIONS:
            raise InputError(
                f"a batch of {rows:,} rows would need {values:,} activations, and the limit is "
                f"{MAX_ACTIVATIONS:,}; lower the batch's size or the width"
            )

    def initial(self, rng: np.random.Generator, gains: Sequence[float] | None) -> Array:
        """Orthogonal weights with a gain for each output layer, or else torch's own default."""
        pieces = []
        for layer, (rows, columns) in enumerate(self.shapes):
            network, position = divmod(layer, len(self.hidden) + 1)
            if gains is None:
                pieces.append(rng.uniform(-1, 1, (rows + 1) * columns) / np.sqrt(rows))
                continue
            left, _, right = np.linalg.svd(rng.normal(size=(rows, columns)), full_matrices=False)
            gain = gains[network] if position == len(self.hidden) else np.sqrt(2)
            pieces += [gain * (left @ right).ravel(), np.zeros(columns)]
        return np.concatenate(pieces).astype(np.float32)

    def split(self, weights: Array) -> list[Array]:
        return np.split(weights, np.cumsum(self.lengths)[:-1])

    def forward(self, pieces: Sequence[Any], x: Any, network: int, tanh: Callable[..., Any]) -> Any:
        """One network's output, for numpy arrays or torch tensors alike."""
        first = network * (len(self.hidden) + 1)
        for layer in range(first, first + len(self.hidden) + 1):
            if layer > first:
                x = tanh(x) if self.activation == "tanh" else x.clip(min=0)
            x = x @ pieces[2 * layer].reshape(self.shapes[layer]) + pieces[2 * layer + 1]
        return x


def corrected(outputs: Any, batch: Mapping[str, Any]) -> Any:
    """After a warm start, the first network's outputs are a correction to the batch's `prior`."""
    return batch["prior"] + batch["correction"] * outputs if "prior" in batch else outputs
