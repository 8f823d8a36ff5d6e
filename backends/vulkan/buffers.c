/* Buffers, each with its own allocation: the planner asks for few and large ones. */
#include "vulkan/objects.h"

/* The first type with these properties in the largest heap that has one, or -1. */
static int find_type(const gpu_driver *driver, uint32_t allowed, VkMemoryPropertyFlags wanted)
{
    int found = -1;
    VkDeviceSize largest = 0;
    for (uint32_t i = 0; i < driver->memory.memoryTypeCount; i++) {
        const VkMemoryType *type = &driver->memory.memoryTypes[i];
        VkDeviceSize size = driver->memory.memoryHeaps[type->heapIndex].size;
        if (allowed >> i & 1 && (type->propertyFlags & wanted) == wanted && size > largest) {
            found = (int)i;
            largest = size;
        }
    }
    return found;
}

int32_t gpu_driver_allocate(gpu_driver *driver, gpu_buffer *buffer, bool on_host, omni_message *why)
{
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = buffer->bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (on_host ? 0 : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT),
    };
    VkBuffer handle;
    VK_TRY(vkCreateBuffer, driver->device, &info, NULL, &handle);
    buffer->handle = handle;
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(driver->device, handle, &needs);

    /* Vulkan promises the second kind on the host, but only the first is quick to read. */
    VkMemoryPropertyFlags shared =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    int type = find_type(driver, needs.memoryTypeBits,
                         on_host ? shared | VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                 : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    if (type < 0)
        type = find_type(driver, needs.memoryTypeBits, shared);
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size,
                                       type};
    VkDeviceMemory memory;
    VK_TRY(vkAllocateMemory, driver->device, &allocation, NULL, &memory);
    buffer->memory = memory;
    VK_TRY(vkBindBufferMemory, driver->device, handle, memory, 0);
    if (on_host)
        VK_MAKE(buffer->mapped, vkMapMemory, driver->device, memory, 0, VK_WHOLE_SIZE, 0);
    return OMNI_PLUGIN_OK;
}

void gpu_driver_free(gpu_driver *driver, gpu_buffer *buffer)
{
    vkDestroyBuffer(driver->device, buffer->handle, NULL);
    vkFreeMemory(driver->device, buffer->memory, NULL);
}
