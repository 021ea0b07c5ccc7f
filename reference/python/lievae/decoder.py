"""What the pull-back geometry asks of a model."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Decoder(Protocol):
    """A differentiable map from states, which are matrices, to images of any one shape."""

    def decode(self, state: NDArray[np.float64], /) -> ArrayLike:
        """The image of a state."""

    def jvp(self, state: NDArray[np.float64], direction: NDArray[np.float64], /) -> ArrayLike:
        """d/dh decode(state + h direction) at h = 0."""
