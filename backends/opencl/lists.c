/* A list is a copy of its commands, which are enqueued anew for each run. */
#include "opencl/objects.h"

#include <string.h>

struct gpu_list {
    size_t count, capacity;
    gpu_command commands[];
};

int32_t gpu_list_record(gpu_driver *driver, gpu_list **list, const gpu_command *commands,
                        size_t count, omni_message *why)
{
    if (!*list || (*list)->capacity < count) {
        driver->host->free(*list);
        *list = driver->host->alloc(1, sizeof **list + count * sizeof *commands);
        if (!*list)
            return no_memory(why, "commands");
        (*list)->capacity = count;
    }
    (*list)->count = count;
    memcpy((*list)->commands, commands, count * sizeof *commands);
    return OMNI_PLUGIN_OK;
}

void gpu_list_destroy(gpu_driver *driver, gpu_list *list)
{
    driver->host->free(list);
}

static int32_t copy(cl_command_queue queue, const gpu_command *c, omni_message *why)
{
    if (c->from->mapped)
        CL_TRY(clEnqueueWriteBuffer, queue, c->to->handle, CL_FALSE, c->to_at, c->bytes,
               (char *)c->from->mapped + c->from_at, 0, NULL, NULL);
    else if (c->to->mapped)
        CL_TRY(clEnqueueReadBuffer, queue, c->from->handle, CL_FALSE, c->from_at, c->bytes,
               (char *)c->to->mapped + c->to_at, 0, NULL, NULL);
    else
        CL_TRY(clEnqueueCopyBuffer, queue, c->from->handle, c->to->handle, c->from_at, c->to_at,
               c->bytes, 0, NULL, NULL);
    return OMNI_PLUGIN_OK;
}

static int32_t dispatch(cl_command_queue queue, const gpu_command *c, omni_message *why)
{
    for (cl_uint i = 0; i < GPU_BINDINGS; i++)
        CL_TRY(clSetKernelArg, c->kernel, i, sizeof(cl_mem), &c->buffers[i]->handle);
    CL_TRY(clSetKernelArg, c->kernel, GPU_BINDINGS, c->parameter_bytes, &c->parameters);
    size_t each[] = {c->threads, 1, 1}, all[] = {each[0] * c->groups[0], c->groups[1], c->groups[2]};
    CL_TRY(clEnqueueNDRangeKernel, queue, c->kernel, 3, NULL, all, each, 0, NULL, NULL);
    return OMNI_PLUGIN_OK;
}

static int32_t enqueue(cl_command_queue queue, const gpu_list *list, cl_event *end, omni_message *why)
{
    for (const gpu_command *command = list->commands; command < list->commands + list->count;
         command++) {
        GPU_TRY(command->kernel ? dispatch(queue, command, why) : copy(queue, command, why));
        if (command->submits)
            CL_TRY(clFlush, queue);
    }
    CL_TRY(clEnqueueMarkerWithWaitList, queue, 0, NULL, end);
    return OMNI_PLUGIN_OK;
}

int32_t gpu_list_run(gpu_driver *driver, gpu_list *list, omni_message *why)
{
    cl_event end = NULL;
    pthread_mutex_lock(&driver->lock);
    int32_t result = enqueue(driver->queue, list, &end, why);
    pthread_mutex_unlock(&driver->lock);
    if (result) {
        /* What was enqueued before the failure still uses the buffers. */
        clFinish(driver->queue);
        return result;
    }
    result = opencl_check(clWaitForEvents(1, &end), "clWaitForEvents", why);
    clReleaseEvent(end);
    return result;
}
