#include "common.cuh"
#include "mix.cuh"
