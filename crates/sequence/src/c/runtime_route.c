// Like the CUDA runtime, this takes each call from cuGetProcAddress_v2, and loads the kernels as a library.
DRIVER(cuDriverGetVersion, int *);
DRIVER(cuGetProcAddress_v2, const char *, void **, int, unsigned long long, int *);
DRIVER(cuCtxCreate_v4, Handle *, void *, unsigned, int);
DRIVER(cuCtxSynchronize_v2, Handle);
DRIVER(cuLibraryLoadData, Handle *, const void *, void *, void *, unsigned, void *, void *, unsigned);
DRIVER(cuLibraryUnload, Handle);
DRIVER(cuLibraryGetKernel, Handle *, Handle, const char *);
DRIVER(cuKernelGetFunction, Handle *, Handle);

static struct { const char *symbol; int version; void *entry; } calls[] = {
CALLS_AND_VERSIONS};

static int is_runtime_route = 1;

static void *looked_up(const char *symbol) {
    size_t i = 0;
    while (strcmp(calls[i].symbol, symbol) != 0) i++;
    return calls[i].entry;
}

static void look_up_all_calls(void) {
    cuDriverGetVersion_type get_version = dlsym(libcuda, "cuDriverGetVersion");
    cuGetProcAddress_v2_type look_up = dlsym(libcuda, "cuGetProcAddress_v2");
    int newest = 0, status;
    if (!get_version || !look_up || get_version(&newest) != 0 || newest < 12000) newest = 0;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        char *name = strndup(calls[i].symbol, strcspn(calls[i].symbol, "_"));
        if (calls[i].version <= newest) look_up(name, &calls[i].entry, calls[i].version, 0, &status);
    }
    is_runtime_route = looked_up("cuLibraryLoadData") && looked_up("cuLibraryGetKernel");
REFUSAL}

