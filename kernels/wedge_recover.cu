#include "common.cuh"
#include "vadd.cuh"
