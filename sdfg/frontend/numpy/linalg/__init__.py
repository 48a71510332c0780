"""`np.linalg`, for real and complex matrices alike: array code with loops, which is compiled like a user's."""

from sdfg.frontend.numpy.linalg import elimination, hermitian, reflections, singular

__all__ = ["elimination", "hermitian", "reflections", "singular"]
