#include "common.cuh"
#include "hold.cuh"
#include "mix.cuh"
