#include "common.cuh"

// Real kernels seldom take a pointer as a parameter of its own.
KERNEL through_struct(const Addresses<3> buffers, unsigned key) {
    const int i = thread_index();
    buffers.at[2][i] = mixed(buffers.at[0][i], key) + buffers.at[1][i];
}

// The same, with the three addresses in device memory.
KERNEL through_table(const unsigned long long *table, unsigned key) {
    const int i = thread_index();
    ((unsigned *)table[2])[i] = mixed(((unsigned *)table[0])[i], key) + ((unsigned *)table[1])[i];
}

// The pointer comes last, so a layer that cuts the list short leaves a null there.
KERNEL echo_40(unsigned p0, unsigned long long p1, unsigned short p2,
               unsigned p3, unsigned long long p4, unsigned short p5,
               unsigned p6, unsigned long long p7, unsigned short p8,
               unsigned p9, unsigned long long p10, unsigned short p11,
               unsigned p12, unsigned long long p13, unsigned short p14,
               unsigned p15, unsigned long long p16, unsigned short p17,
               unsigned p18, unsigned long long p19, unsigned short p20,
               unsigned p21, unsigned long long p22, unsigned short p23,
               unsigned p24, unsigned long long p25, unsigned short p26,
               unsigned p27, unsigned long long p28, unsigned short p29,
               unsigned p30, unsigned long long p31, unsigned short p32,
               unsigned p33, unsigned long long p34, unsigned short p35,
               unsigned p36, unsigned long long p37, unsigned short p38, unsigned *echo) {
    const unsigned long long all[] = {
        p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11, p12,
        p13, p14, p15, p16, p17, p18, p19, p20, p21, p22, p23, p24, p25,
        p26, p27, p28, p29, p30, p31, p32, p33, p34, p35, p36, p37, p38};
    if (!echo) return;
#pragma unroll
    for (int i = 0; i < 39; i++) echo[i] = all[i] + (all[i] >> 32);
}

__constant__ unsigned coefficients[256];

KERNEL from_constants(const unsigned *input, unsigned *output) {
    const int i = thread_index();
    output[i] = mixed(input[i], coefficients[i % 256]);
}

// An index that is known only at run time keeps the array out of the registers.
KERNEL from_locals(const unsigned *input, unsigned *output) {
    volatile unsigned own[64];
    const unsigned word = input[thread_index()];
#pragma unroll 1
    for (unsigned i = 0; i < 64; i++) own[i] = mixed(word, i);
    output[thread_index()] = own[word % 64];
}
