"""Fast, accurate matrix Lie numerics on NumPy arrays."""

from ._native import *
from .decoder import Decoder as Decoder
from .errors import *
