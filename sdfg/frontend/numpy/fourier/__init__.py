"""`np.fft`. The steps of a transform depend on its length, so each length is compiled anew."""

from sdfg.frontend.numpy.fourier import transforms

__all__ = ["transforms"]
