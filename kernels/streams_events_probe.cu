#include "common.cuh"
#include "vadd.cuh"

KERNEL vadd_into(float *total, const float *addend, int count) {
    int i = thread_index();
    if (i < count) total[i] += addend[i];
}
