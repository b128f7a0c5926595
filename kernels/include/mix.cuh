// The kernel behind Run::mix.

KERNEL mix(const unsigned *input, unsigned *output, unsigned key, int count) {
    int i = thread_index();
    if (i < count) output[i] = mixed(input[i], key);
}
