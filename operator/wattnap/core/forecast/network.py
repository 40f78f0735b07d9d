"""A small neural network that learns, as it runs, the need for each bucket of spare nodes.

It has one hidden layer beside a linear model, and is shared by all buckets. For a long and a short
horizon it gives the jobs that will need the bucket to start (Poisson regression), and the share of
the bucket's nodes that will be used (logistic regression). It starts with no knowledge of any log.
"""

import numpy as np

from wattnap.core.forecast.buckets import Floats
from wattnap.core.forecast.features import FEATURES, FIRST_FEATURES

JOBS_LONG, JOBS_SHORT, USED_LONG, USED_SHORT = range(4)
OUTPUTS = 4
_HIDDEN = 16
_FIRST_LAYER = FEATURES * (_HIDDEN + OUTPUTS)
_LEARNING_RATE = 0.003
_BURST_JOBS = 3
"""A burst of more unforeseen jobs teaches no more than this many would."""
_ROWS_AT_ONCE = 216
"""Larger products would make BLAS start threads, which costs more than it gains."""
_REMEMBERED_ROWS = 65_536
_REHEARSED = 3
"""Each new row is learned with this many old ones, or the latest hour would crowd out the rest."""
_YOUNG_STEPS = 2000
"""Until then each batch is followed by a step on old rows alone, so that it is of use sooner."""


class Network:
    """The network's weights, with the running moments of its Adam optimiser."""

    def __init__(self) -> None:
        self.state = np.zeros((3, _FIRST_LAYER + _HIDDEN * OUTPUTS), np.float32)
        """The weights, and Adam's means of their gradients and of the squares of those."""
        self.steps = 0
        self._first = self.state[0, :_FIRST_LAYER].reshape(FEATURES, -1)
        self._second = self.state[0, _FIRST_LAYER:].reshape(_HIDDEN, -1)
        self._random = np.random.default_rng(0)
        first = self._first[:FIRST_FEATURES]
        first[:, :_HIDDEN] = self._random.uniform(-0.25, 0.25, (FIRST_FEATURES, _HIDDEN))
        # Until it learns otherwise, it expects little.
        first[-1, _HIDDEN:] = -4, -5, -3, -4
        self._past = np.empty((_REMEMBERED_ROWS, FEATURES + OUTPUTS), np.float32)
        self._rows_seen = 0

    def restore(self, stored: Floats, steps: int) -> None:
        """Take a stored `state`, or raise ValueError. Features that it lacks get no weight."""
        state, width = stored.reshape(3, -1), _HIDDEN + OUTPUTS
        known = state.shape[1] - _HIDDEN * OUTPUTS
        if known not in (FIRST_FEATURES * width, _FIRST_LAYER) or state[-1].min() < 0:
            raise ValueError("the network has another size, or a negative sum of squares")
        self.state[:, :known], self.state[:, _FIRST_LAYER:] = state[:, :known], state[:, known:]
        # With no sum of squares, their first steps would be many times too long.
        self.state[-1, known:_FIRST_LAYER] = state[-1].mean()
        self.steps = steps

    def predict(self, rows: Floats) -> Floats:
        """Return the forecasts for each row of features."""
        return self._forward(rows)[1]

    def learn(self, rows: Floats, outcomes: Floats) -> None:
        """Move the weights towards the outcomes that followed these rows."""
        new = np.hstack([rows, outcomes])
        self._step(np.concatenate([new, self._recall(_REHEARSED * len(new))]))
        self._past[np.arange(self._rows_seen, self._rows_seen + len(new)) % _REMEMBERED_ROWS] = new
        self._rows_seen += len(new)
        if self.steps < _YOUNG_STEPS:
            self._step(self._recall(_REHEARSED * len(new)))

    def _recall(self, count: int) -> Floats:
        known = min(self._rows_seen, _REMEMBERED_ROWS)
        return self._past.take(self._random.integers(known or 1, size=count * bool(known)), axis=0)

    def _step(self, examples: Floats) -> None:
        rows, outcomes = examples[:, :FEATURES], examples[:, FEATURES:]
        # Not zero, or the means of an unused weight would fade into slow, denormal numbers.
        gradient = np.full(self.state.shape[1], 1e-12, np.float32)
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            gradient += self._gradient(rows[part], outcomes[part])
        self.steps += 1
        weights, mean, square = self.state
        mean += 0.1 * (gradient - mean)
        square += 0.005 * (gradient * gradient - square)
        rate = _LEARNING_RATE * (1 + 3 / (1 + self.steps / 200))
        weights -= rate * mean / (np.sqrt(square / (1 - 0.995**self.steps)) + 1e-4)

    def _forward(self, rows: Floats) -> tuple[Floats, Floats]:
        sums = rows.dot(self._first)
        hidden = np.maximum(sums[:, :_HIDDEN], 0)
        outputs = np.exp(np.minimum(hidden.dot(self._second) + sums[:, _HIDDEN:], 3))
        odds = outputs[:, USED_LONG:]
        odds /= odds + 1
        return hidden, outputs

    def _gradient(self, rows: Floats, outcomes: Floats) -> Floats:
        hidden, outputs = self._forward(rows)
        errors = np.maximum(outputs - outcomes, -_BURST_JOBS)
        errors[:, USED_LONG:] *= 0.5
        behind = np.hstack([(errors @ self._second.T) * (hidden > 0), errors])
        return np.concatenate([(rows.T @ behind).ravel(), (hidden.T @ errors).ravel()])
