/* Prints the bytes a second, read and written together, of copies within a driver's first device. */
#include "gpu/objects.h"

#include <stdlib.h>
#include <time.h>

enum { COPIES = 8, RUNS = 4 };

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int32_t measure(gpu_device *device, gpu_buffer *both, gpu_list **list, omni_message *why)
{
    size_t bytes = MIN(device->traits.binding, device->traits.memory / 4) / WORD * WORD;
    gpu_command copies[COPIES];
    for (size_t i = 0; i < 2; i++)
        GPU_TRY(gpu_buffer_create(device, &both[i], bytes, false, "the copies", why));
    /* Some GPUs compress memory that holds zeros, so this is filled with noise. */
    GPU_TRY(gpu_buffer_create(device, &both[2], bytes, true, "the noise", why));
    for (uint64_t i = 0, state = 1; i < bytes / WORD; i++)
        ((uint32_t *)both[2].mapped)[i] = (state = state * 6364136223846793005U + 1) >> 32;
    copies[0] = gpu_copy(&both[1], 0, &both[2], 0, bytes / WORD);
    GPU_TRY(gpu_run_once(device, list, copies, 1, why));
    for (size_t i = 0; i < COPIES; i++)
        copies[i] = gpu_copy(&both[i % 2], 0, &both[1 - i % 2], 0, bytes / WORD);
    GPU_TRY(gpu_run_once(device, list, copies, COPIES, why));
    double best = 0;
    for (int i = 0; i < RUNS; i++) {
        double start = seconds_now();
        GPU_TRY(gpu_run(device, *list, why));
        double rate = 2.0 * COPIES * (double)bytes / (seconds_now() - start);
        best = MAX(best, rate);
    }
    printf("%.0f\n", best);
    return OMNI_PLUGIN_OK;
}

int main(void)
{
    static const omni_host host = {.size = sizeof host, .alloc = calloc, .free = free};
    void *device;
    gpu_buffer buffers[3] = {0};
    gpu_list *list = NULL;
    omni_message why;
    int32_t result = gpu_device_open(&host, 0, 0, &device, &why);
    if (!result) {
        result = measure(device, buffers, &list, &why);
        gpu_list_release(device, list);
        for (size_t i = 0; i < 3; i++)
            gpu_buffer_destroy(device, &buffers[i]);
        gpu_device_close(device);
    }
    if (result)
        fprintf(stderr, "%s\n", why.text);
    return result != 0;
}
