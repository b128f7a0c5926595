#include "common.cuh"
#include "vadd.cuh"

KERNEL vsub(const float *a, const float *b, float *difference, int count) {
    int i = thread_index();
    if (i < count) difference[i] = a[i] - b[i];
}
