// For a port, whose own module must hold only the kernels of its original.
#include "common.cuh"
#include "hold.cuh"
