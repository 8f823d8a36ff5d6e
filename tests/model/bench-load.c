/* bench-load MODEL [KEY=VALUE]...: times omni_model_load, and reports the peak of memory. */
#include <omni/omni.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { RUNS = 7 };

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    omni_error *error = NULL;
    omni_options *options = NULL;
    omni_runtime *runtime = NULL;
    omni_options_create(&options, &error);
    for (int i = 2; i < argc && !error; i++) {
        const char *key = strsep(&argv[i], "=");
        omni_options_set(options, key, argv[i], &error);
    }
    if (!error)
        omni_runtime_create(options, &runtime, &error);
    double times[RUNS];
    for (int i = 0; i < RUNS && !error; i++) {
        omni_model *model = NULL;
        double start = milliseconds();
        omni_model_load(runtime, argv[1], options, &model, &error);
        times[i] = milliseconds() - start;
        omni_model_release(model);
    }
    omni_runtime_release(runtime);
    omni_options_release(options);
    if (error) {
        fprintf(stderr, "%s\n", omni_error_message(error));
        omni_error_release(error);
        return EXIT_FAILURE;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    qsort(times, RUNS, sizeof *times, ascending);
    printf("median %.0f ms, best %.0f ms, peak %ld MiB\n", times[RUNS / 2], times[0],
           usage.ru_maxrss >> 10);
    return EXIT_SUCCESS;
}
