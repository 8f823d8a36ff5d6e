/* Prints, as JSON, the most that this machine's cores can do together: bytes read from memory, and
 * multiplications and additions of each width, in billions a second.
 *
 * usage: ceilings [THREADS] */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 1 << 30, LINE = 64, AHEAD = 2048, LOOPS = 10000000, CHAINS = 12, RUNS = 5 };

static uint8_t *memory;
static size_t threads, streams;
static int cpus[CPU_SETSIZE];
static _Atomic uint64_t sink;

/* One word of each line brings in all of it. */
static void *read_memory(void *cpu)
{
    size_t length = BYTES / threads / streams / LINE * LINE, sum = 0;
    const uint8_t *first = memory + ((int *)cpu - cpus) * streams * length;
    for (const uint8_t *at = first; at < first + length; at += LINE)
        for (size_t s = 0; s < streams; s++) {
            __builtin_prefetch(at + s * length + AHEAD / streams);
            sum += at[s * length];
        }
    sink += sum;
    return NULL;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double best_rate(void *(*work)(void *), double amount)
{
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        static pthread_t running[CPU_SETSIZE];
        double start = now();
        for (size_t i = 0; i < threads; i++) {
            pthread_attr_t attributes;
            cpu_set_t one;
            CPU_ZERO(&one);
            CPU_SET(cpus[i], &one);
            pthread_attr_init(&attributes);
            pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
            if (pthread_create(&running[i], &attributes, work, &cpus[i]))
                exit(EXIT_FAILURE);
            pthread_attr_destroy(&attributes);
        }
        for (size_t i = 0; i < threads; i++)
            pthread_join(running[i], NULL);
        double rate = amount / (now() - start) / 1e9;
        best = rate > best ? rate : best;
    }
    return best;
}

#ifdef __x86_64__
/* Independent accumulators keep every unit busy. */
#define RATE(name, instructions)                                                           \
    static void *name(void *unused)                                                        \
    {                                                                                      \
        __asm__ volatile("vzeroall");                                                      \
        for (long i = 0; i < LOOPS; i++)                                                   \
            __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr"); \
        return unused;                                                                     \
    }
RATE(f32_256, "vfmadd231ps %ymm14,%ymm15,%ymm\\r")
RATE(i16_256, "vpmaddwd %ymm14,%ymm15,%ymm13\nvpaddd %ymm13,%ymm\\r,%ymm\\r")
RATE(i8_256, "vpmaddubsw %ymm14,%ymm15,%ymm13\nvpaddw %ymm13,%ymm\\r,%ymm\\r")
RATE(f32_512, "vfmadd231ps %zmm14,%zmm15,%zmm\\r")
RATE(i16_512, "vpdpwssd %zmm14,%zmm15,%zmm\\r")
RATE(i8_512, "vpdpbusd %zmm14,%zmm15,%zmm\\r")

static void print_arithmetic(void)
{
    int wide = __builtin_cpu_supports("avx512vnni");
    if (!__builtin_cpu_supports("avx2"))
        return;
    double f32 = (double)CHAINS * LOOPS * (double)threads * (wide ? 32 : 16);
    printf(", \"f32\": %.0f", best_rate(wide ? f32_512 : f32_256, f32));
    printf(", \"int16\": %.0f", best_rate(wide ? i16_512 : i16_256, 2 * f32));
    printf(", \"int8\": %.0f", best_rate(wide ? i8_512 : i8_256, 4 * f32));
}
#else
static void print_arithmetic(void)
{
}
#endif

int main(int argc, char **argv)
{
    cpu_set_t allowed;
    size_t most = argc > 1 ? strtoul(argv[1], NULL, 10) : CPU_SETSIZE;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE && threads < most; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            cpus[threads++] = cpu;
    memory = aligned_alloc(1 << 21, BYTES);
    if (!memory || !threads)
        return EXIT_FAILURE;
    madvise(memory, BYTES, MADV_HUGEPAGE);
    memset(memory, 1, BYTES);
    double read = 0;
    for (streams = 1; streams <= 8; streams *= 2) {
        double rate = best_rate(read_memory, BYTES);
        fprintf(stderr, "%zu streams for each thread: %.1f GB/s\n", streams, rate);
        read = rate > read ? rate : read;
    }
    printf("{\"threads\": %zu, \"read\": %.1f", threads, read);
    print_arithmetic();
    puts("}");
    return EXIT_SUCCESS;
}
