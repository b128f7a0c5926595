#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define HELPER static __attribute__((unused))
#define HANG_SECONDS 60
#define NOT_READY 600
#define ANY_RESULT -12345

// Every argument is one word: a number, a handle or an address.
typedef uint64_t word;

// The calls that the program took from cuGetProcAddress. It calls the others by their exported symbols.
struct lookup {
    const char *symbol;
    int version;
    word flags;
    void *entry;
};

static const struct lookup *lookups;
static void *libcuda;
static unsigned char *data;
static const char *latest_call = "dlopen";
// Until there is a context, a failure says nothing about the bug.
static int exit_code = 125;
static int is_finished;

#define FAIL(...) (printf(__VA_ARGS__), puts("\nSTATUS FAIL"), fflush(stdout), _exit(exit_code))

static void on_signal(int number) {
    exit_code = 1;
    FAIL("%s in or after %s", number == SIGALRM ? "HANG" : "CRASH", latest_call);
}

static void at_the_end(void) {
    if (!is_finished) exit_code = 1, FAIL("CRASH the driver called exit in or after %s", latest_call);
    puts("STATUS OK");
    fflush(stdout);
}

// Memory that starts `lead` bytes into a page, and is full of poison.
static word host_memory(size_t bytes, size_t lead) {
    void *memory;
    if (posix_memalign(&memory, 4096, lead + bytes + 8)) exit_code = 125, FAIL("the host has no memory left");
    return (word)memset((char *)memory + lead, 0xa5, bytes);
}

// All at the start, as the CUDA runtime does. A look-up between two calls could hide a race.
static void look_up_all(struct lookup *list) {
    int (*look_up)(const char *, void **, int, word, int *) = dlsym(libcuda, "cuGetProcAddress_v2");
    if (!look_up) look_up = dlsym(libcuda, "cuGetProcAddress");
    for (lookups = list; look_up && list->symbol; list++) {
        char name[100] = "";
        int status;
        sscanf(list->symbol, "%99[^_]", name);
        if (look_up(name, &list->entry, list->version, list->flags, &status)) list->entry = NULL;
    }
}

static void start(int count, char **arguments, const char *data_file, size_t bytes, struct lookup *list) {
    const int signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) signal(signals[i], on_signal);
    atexit(at_the_end);
    puts("BEGIN expect a STATUS line at the end");
    fflush(stdout);
    data = (unsigned char *)host_memory(bytes, 0);
    FILE *file = fopen(data_file, "rb");
    if (!file || fread(data, 1, bytes + 1, file) != bytes) FAIL("%s must be in this folder, and whole", data_file);
    alarm(HANG_SECONDS);
    libcuda = dlopen(count > 1 ? arguments[1] : "libcuda.so.1", count > 1 ? RTLD_NOW : RTLD_NOW | RTLD_GLOBAL);
    if (!libcuda) FAIL("CUDA_ERROR %s", dlerror());
    if (count == 1) libcuda = RTLD_DEFAULT;
    latest_call = "cuGetProcAddress";
    look_up_all(list);
}

static void *entry_point(const char *symbol) {
    for (const struct lookup *lookup = lookups; lookup->symbol; lookup++)
        if (!strcmp(lookup->symbol, symbol)) return lookup->entry;
    return dlsym(libcuda, symbol);
}

static void call(const char *symbol, int expected, int polls, const word *a) {
    typedef int Call(word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word);
    latest_call = symbol;
    alarm(HANG_SECONDS);
    Call *entry = (Call *)entry_point(symbol);
    if (!entry && expected == ANY_RESULT) return;
    if (!entry) FAIL("CUDA_ERROR the library does not give %s", symbol);
    int code;
    do code = entry(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
    while (code == NOT_READY && polls);
    if (code != expected && expected != ANY_RESULT && !(code == 0 && expected == NOT_READY))
        FAIL("CUDA_ERROR %s gave %d, not %d", symbol, code, expected);
}

#define CALL(symbol, ...) call(#symbol, 0, 0, (word[16]){__VA_ARGS__})
#define CALL_EXPECTING(code, symbol, ...) call(#symbol, code, 0, (word[16]){__VA_ARGS__})
// The program has found the work done, so the query is repeated until it says so.
#define POLL(symbol, ...) call(#symbol, 0, 1, (word[16]){__VA_ARGS__})

// The address of a lasting copy of a structure, a list or a parameter.
#define WORDS(count, ...) ((word)memcpy((void *)host_memory(8 * count, 0), (word[count]){__VA_ARGS__}, 8 * count))
#define TEXT(text) ((word)(text))
#define DATA(offset) ((word)data + (offset))
#define OUT(variable) ((word)&(variable))
#define AT(address, offset) (*(word *)((address) + (offset)))
#define TOKEN(t) t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9], t[10], t[11], t[12], t[13], t[14], t[15]

HELPER void copy(word to, word from, size_t bytes) { memcpy((void *)to, (void *)from, bytes); }

HELPER word file_with(word content, size_t bytes) {
    char *path;
    FILE *file = tmpfile();
    if (!file || fwrite((void *)content, 1, bytes, file) != bytes || fflush(file) ||
        asprintf(&path, "/proc/%d/fd/%d", (int)getpid(), fileno(file)) < 0)
        exit_code = 125, FAIL("cannot write a temporary file");
    return (word)path;
}

HELPER void expect_given(word output) {
    if (!output || output == 0xa5a5a5a5a5a5a5a5) FAIL("CUDA_ERROR %s has succeeded, and given nothing", latest_call);
}

HELPER void expect_answer(word place, const void *expected, size_t bytes) {
    if (memcmp((void *)place, expected, bytes)) FAIL("WRONG %s has given another answer than to the program", latest_call);
}

static word mix(word value) {
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

// The digest is that of what a healthy GPU gave.
HELPER void check(word address, size_t bytes, word digest) {
    word sum = mix(bytes), key = 0;
    for (size_t offset = 0; offset <= bytes; offset += 8) {
        word value = 0;
        memcpy(&value, (char *)address + offset, bytes - offset < 8 ? bytes - offset : 8);
        key += 0x9e3779b97f4a7c15;
        sum += mix(value ^ key);
    }
    if (sum != digest) FAIL("WRONG the data after %s is not what a healthy GPU gave", latest_call);
}

HELPER int do_nothing(void) { return 0; }
HELPER void raise_first(word *signal) { __atomic_store_n(signal, 1, __ATOMIC_RELEASE); }
HELPER void raise_third(word stream, int code, word *signal) { (void)stream, (void)code, raise_first(signal); }

// Some systems hold work back until they are asked, so the stream is asked after a while.
HELPER void await(word *signal, word stream) {
    int (*query)(word) = dlsym(libcuda, "cuStreamQuery");
    for (long turn = 0; !__atomic_load_n(signal, __ATOMIC_ACQUIRE); turn++, usleep(100))
        if (turn > 500 && query) query(stream);
}

// The part that each thread is to run next.
static void (*parts[1000])(void);

static void *serve(void *place) {
    for (void (**part)(void) = place;; usleep(20)) {
        void (*next)(void) = __atomic_load_n(part, __ATOMIC_ACQUIRE);
        if (next) next(), __atomic_store_n(part, NULL, __ATOMIC_RELEASE);
    }
    return NULL;
}

// Waits for it too. Threads are looked up, since an older glibc would need -lpthread for them.
HELPER void in_thread(int number, void (*part)(void)) {
    static unsigned long threads[1000];
    int (*create)(unsigned long *, void *, void *(*)(void *), void *) = dlsym(dlopen("libpthread.so.0", RTLD_NOW), "pthread_create");
    if (!threads[number] && create(&threads[number], NULL, serve, &parts[number])) exit_code = 125, FAIL("cannot start a thread");
    __atomic_store_n(&parts[number], part, __ATOMIC_RELEASE);
    while (__atomic_load_n(&parts[number], __ATOMIC_ACQUIRE)) usleep(20);
}

// ---- The recording ----

