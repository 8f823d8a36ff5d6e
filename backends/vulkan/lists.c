/* A list is recorded command buffers, one for each submission, which are replayed as they are. */
#include "vulkan/objects.h"

enum { MOST_SUBMISSIONS = 1024 };

struct gpu_list {
    VkCommandPool pool;
    VkDescriptorPool descriptors;
    VkFence fence;
    size_t sets;              /* that `descriptors` has room for */
    uint32_t used, allocated; /* command buffers */
    VkCommandBuffer buffers[MOST_SUBMISSIONS];
};

void gpu_list_destroy(gpu_driver *driver, gpu_list *list)
{
    vkDestroyCommandPool(driver->device, list->pool, NULL);
    vkDestroyDescriptorPool(driver->device, list->descriptors, NULL);
    vkDestroyFence(driver->device, list->fence, NULL);
    driver->host->free(list);
}

/* Makes what the list lacks, and empties what it has. */
static int32_t prepare(const gpu_driver *driver, gpu_list *list, size_t sets, omni_message *why)
{
    VkDevice device = driver->device;
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = driver->family};
    if (!list->pool)
        VK_MAKE(list->pool, vkCreateCommandPool, device, &pool, NULL);
    if (!list->fence)
        VK_MAKE(list->fence, vkCreateFence, device,
                &(VkFenceCreateInfo){.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL);
    list->used = 0;
    VK_TRY(vkResetCommandPool, device, list->pool, 0);
    if (sets <= list->sets) {
        VK_TRY(vkResetDescriptorPool, device, list->descriptors, 0);
        return OMNI_PLUGIN_OK;
    }
    vkDestroyDescriptorPool(device, list->descriptors, NULL);
    list->descriptors = VK_NULL_HANDLE;
    list->sets = 0;
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, sets * GPU_BINDINGS};
    VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = sets,
                                       .poolSizeCount = 1, .pPoolSizes = &size};
    VK_MAKE(list->descriptors, vkCreateDescriptorPool, device, &info, NULL);
    list->sets = sets;
    return OMNI_PLUGIN_OK;
}

static int32_t begin(const gpu_driver *driver, gpu_list *list, VkCommandBuffer *buffer,
                     omni_message *why)
{
    if (list->used == list->allocated) {
        VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = list->pool, .commandBufferCount = 1};
        VK_TRY(vkAllocateCommandBuffers, driver->device, &info, &list->buffers[list->used]);
        list->allocated++;
    }
    *buffer = list->buffers[list->used++];
    VK_TRY(vkBeginCommandBuffer, *buffer,
           &(VkCommandBufferBeginInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO});
    return OMNI_PLUGIN_OK;
}

/* Between two dispatches, only shaders need to wait. A NULL command stands for anything else. */
static void order(VkCommandBuffer buffer, const gpu_command *before, const gpu_command *after)
{
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    if (!before || !before->kernel || !after || !after->kernel) {
        stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
        barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
        barrier.dstAccessMask |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    }
    barrier.dstAccessMask |= after ? 0 : VK_ACCESS_HOST_READ_BIT;
    vkCmdPipelineBarrier(buffer, stages, stages | (after ? 0 : VK_PIPELINE_STAGE_HOST_BIT), 0, 1,
                         &barrier, 0, NULL, 0, NULL);
}

static int32_t dispatch(const gpu_driver *driver, const gpu_list *list, VkCommandBuffer buffer,
                        const gpu_command *command, omni_message *why)
{
    VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                        list->descriptors, 1, &driver->set_layout};
    VkDescriptorSet set;
    VK_TRY(vkAllocateDescriptorSets, driver->device, &info, &set);
    VkDescriptorBufferInfo ranges[GPU_BINDINGS];
    VkWriteDescriptorSet writes[GPU_BINDINGS];
    for (uint32_t i = 0; i < GPU_BINDINGS; i++) {
        ranges[i] = (VkDescriptorBufferInfo){command->buffers[i]->handle, 0, VK_WHOLE_SIZE};
        writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                           .pBufferInfo = &ranges[i]};
    }
    vkUpdateDescriptorSets(driver->device, GPU_BINDINGS, writes, 0, NULL);
    vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, command->kernel);
    vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, driver->layout, 0, 1, &set, 0,
                            NULL);
    vkCmdPushConstants(buffer, driver->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof command->parameters, &command->parameters);
    vkCmdDispatch(buffer, command->groups[0], command->groups[1], command->groups[2]);
    return OMNI_PLUGIN_OK;
}

int32_t gpu_list_record(gpu_driver *driver, gpu_list **handle, const gpu_command *commands,
                        size_t count, omni_message *why)
{
    gpu_list *list = *handle = *handle ? *handle : driver->host->alloc(1, sizeof *list);
    if (!list)
        return no_memory(why, "commands");
    VkCommandBuffer buffer;
    GPU_TRY(prepare(driver, list, count + 1, why));
    GPU_TRY(begin(driver, list, &buffer, why));
    for (const gpu_command *command = commands; command < commands + count; command++) {
        order(buffer, command == commands ? NULL : command - 1, command);
        if (command->kernel)
            GPU_TRY(dispatch(driver, list, buffer, command, why));
        else
            vkCmdCopyBuffer(buffer, command->from->handle, command->to->handle, 1,
                            &(VkBufferCopy){command->from_at, command->to_at, command->bytes});
        if (command->submits && list->used < MOST_SUBMISSIONS) {
            VK_TRY(vkEndCommandBuffer, buffer);
            GPU_TRY(begin(driver, list, &buffer, why));
        }
    }
    order(buffer, NULL, NULL);
    VK_TRY(vkEndCommandBuffer, buffer);
    return OMNI_PLUGIN_OK;
}

int32_t gpu_list_run(gpu_driver *driver, gpu_list *list, omni_message *why)
{
    VK_TRY(vkResetFences, driver->device, 1, &list->fence);
    VkResult result = VK_SUCCESS;
    pthread_mutex_lock(&driver->lock);
    for (uint32_t i = 0; !result && i < list->used; i++) {
        VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                             .pCommandBuffers = &list->buffers[i]};
        result = vkQueueSubmit(driver->queue, 1, &info,
                               i + 1 == list->used ? list->fence : VK_NULL_HANDLE);
    }
    pthread_mutex_unlock(&driver->lock);
    const char *call = result ? "vkQueueSubmit" : "vkWaitForFences";
    if (!result)
        result = vkWaitForFences(driver->device, 1, &list->fence, VK_TRUE, UINT64_MAX);
    /* What was submitted before a failure still uses the buffers. */
    if (result) {
        pthread_mutex_lock(&driver->lock);
        vkQueueWaitIdle(driver->queue);
        pthread_mutex_unlock(&driver->lock);
    }
    return vulkan_check(result, call, why);
}
