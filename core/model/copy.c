#include "model/copy.h"

#include "api/options.h"
#include "model/import.h"
#include "quant/quantise.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A smaller model lies in the processor's caches, where fewer bytes save no time. */
enum { COPY_BITS = 4, LEAST_BYTES = 32 << 20 };

struct om_copy {
    om_device device;
    om_description description; /* owns only `weights` */
    uint64_t bytes;
    om_plan plan; /* until the weights are made */
    void *weights;
    atomic_bool asked, ready, stop;
    omni_thread *thread;
    pid_t process; /* that has the thread */
};

static omni_weight_desc lowered(omni_weight_desc weight)
{
    if (!weight.is_vector && weight.format.type != OMNI_CODES)
        weight.format = om_quant_format(COPY_BITS);
    return weight;
}

static bool is_set_to(const omni_options *options, const char *choice)
{
    return strcmp(om_option_text(options, OM_OPT_DRAFT_COPY), choice) == 0;
}

uint64_t om_copy_bytes(const omni_model *model, const omni_options *options)
{
    const om_description *sizes = &model->description;
    uint64_t own = om_model_weight_bytes(sizes), bytes = 0;
    for (uint32_t i = 0; i < sizes->weight_count; i++) {
        omni_weight_desc low = lowered(sizes->weights[i]);
        bytes += om_weight_bytes(&low);
    }
    if (!om_option_int(options, OM_OPT_SHORTCUTS) || is_set_to(options, "off"))
        return 0;
    /* Each drafted row reads experts of its own, and a GPU's memory is scarce. */
    bool pays = own >= LEAST_BYTES && 2 * bytes < own && !sizes->expert_count &&
                !(model->device && model->device->info.is_gpu);
    return pays || is_set_to(options, "load") ? bytes : 0;
}

/* ---- Whether there is room ---- */

/* The number that follows `key` in one of the kernel's files. */
static uint64_t system_number(const char *path, const char *key, uint64_t otherwise)
{
    char text[512] = {0}, *end;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return otherwise;
    const char *found = om_pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, key) : NULL;
    close(fd);
    if (!found)
        return otherwise;
    uint64_t number = strtoull(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? otherwise : number;
}

static uint64_t spare_memory(void)
{
    uint64_t available = system_number("/proc/meminfo", "MemAvailable:", 0) << 10;
    uint64_t limit = system_number("/sys/fs/cgroup/memory.max", "", UINT64_MAX);
    uint64_t used = system_number("/sys/fs/cgroup/memory.stat", "anon ", 0);
    return OM_MIN(available, limit - OM_MIN(used, limit));
}

/* ---- Making it ---- */

static omni_status make(om_copy *copy, const omni_options *options, omni_error **error)
{
    omni_status status = om_import(&copy->plan, &copy->description, &copy->device, options,
                                   &copy->stop, &copy->weights, error);
    om_plan_free(&copy->plan);
    copy->plan = (om_plan){0};
    copy->ready = !status && !copy->stop;
    if (!copy->ready && copy->weights) {
        copy->device.backend->weights_destroy(copy->weights);
        copy->weights = NULL;
    }
    return status;
}

/* It runs only on a core that has nothing else to do, so it holds up no step. */
static void make_when_idle(void *argument)
{
    om_copy *copy = argument;
    copy->device.info.threads = 1;
    if (!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) ||
        !setpriority(PRIO_PROCESS, (id_t)gettid(), PRIO_MAX))
        make(copy, NULL, NULL);
}

omni_status om_copy_create(omni_model *model, om_plan *plan, const omni_options *options,
                           omni_error **error)
{
    om_copy *copy = model->copy = om_alloc(1, sizeof *copy);
    if (!copy)
        return om_no_memory(error);
    const om_description *own = &model->description;
    copy->device = *model->device;
    copy->bytes = model->copy_bytes;
    copy->description = *own;
    copy->description.weights = om_alloc(own->weight_count, sizeof *own->weights);
    if (!copy->description.weights)
        return om_no_memory(error);
    for (uint32_t i = 0; i < own->weight_count; i++)
        copy->description.weights[i] = lowered(own->weights[i]);
    copy->plan = *plan;
    *plan = (om_plan){0};
    copy->asked = is_set_to(options, "load");
    return copy->asked ? make(copy, options, error) : OMNI_OK;
}

void *om_copy_weights(om_copy *copy)
{
    if (!copy)
        return NULL;
    /* Twice as much again stays free, for the KV cache and for other programs. */
    if (!atomic_exchange(&copy->asked, true) && spare_memory() / 3 >= copy->bytes) {
        copy->process = getpid();
        copy->thread = om_thread_start(make_when_idle, copy);
    }
    return copy->ready ? copy->weights : NULL;
}

void om_copy_free(om_copy *copy)
{
    if (!copy)
        return;
    copy->stop = true;
    bool forked = copy->thread && copy->process != getpid();
    if (forked)
        om_thread_forget(copy->thread);
    else if (copy->thread)
        om_thread_join(copy->thread);
    if (copy->ready)
        copy->device.backend->weights_destroy(copy->weights);
    if (!forked) /* else the thread may have been freeing it */
        om_plan_free(&copy->plan);
    om_free(copy->description.weights);
    om_free(copy);
}
