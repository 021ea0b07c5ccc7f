"""Why a function has no answer. None returns NaN or an infinity in place of one."""


class LieError(ValueError):
    """The base of this package's errors. In a batch, the message names the first item to fail."""


class ShapeError(LieError):
    """A matrix is not square, the sizes do not fit, or an index names no generator."""


class NotFiniteError(LieError):
    """An argument, or a decoder's output, holds a NaN or an infinity."""


class ResultOverflowError(LieError, OverflowError):
    """The result, or a product on the way to it, is past the range of the number type."""


class NoLogarithmError(LieError):
    """The matrix has an eigenvalue that is zero or negative, or within rounding of that."""


class SingularError(LieError):
    """A matrix or a linear map that must be inverted is singular, or within rounding of that."""


class OrderError(LieError):
    """The order of a series is not positive, or is too large to be meant."""


class RadiusError(LieError):
    """The arguments are outside the region in which a series is known to converge."""
