"""Finds a tone with CuPy, which uses cuFFT and compiles its kernels as it goes."""

import cupy

samples = cupy.sin(cupy.arange(4096) * (2 * cupy.pi * 440 / 4096))
peak = int(cupy.abs(cupy.fft.rfft(samples)).argmax())
assert peak == 440, f"the peak is at {peak}"
print("the peak is at 440")
