#include "common.cuh"

NEEDS_REAL_GPU

// One warp multiplies 16 rows by 8 columns, each of 32 signed bytes, which gives exact sums. `input` holds the rows,
// then the columns. The PTX manual says which thread holds which part.
KERNEL multiply(const unsigned *input, unsigned *product) {
    const unsigned group = threadIdx.x / 4, member = threadIdx.x % 4;
    const unsigned *upper = input + 8 * group + member, *lower = upper + 64, *column = upper + 128;
    int sums[4] = {};
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[4]), "r"(lower[4]), "r"(column[0]), "r"(column[4]));
    unsigned *own = product + 8 * group + 2 * member;
    own[0] = sums[0], own[1] = sums[1], own[64] = sums[2], own[65] = sums[3];
}
