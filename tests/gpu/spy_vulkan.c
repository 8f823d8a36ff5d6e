#include "spy.h"

#include <stdlib.h>
#include <vulkan/vulkan.h>

spy_state spy;
const char spy_backend[] = "vulkan", spy_loader[] = "libvulkan.so.1";
const bool spy_replays = true;

void spy_hide_drivers(const char *empty_folder)
{
    setenv("VK_DRIVER_FILES", empty_folder, 1);
}

void vkCmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z)
{
    spy.dispatches++;
    REAL(vkCmdDispatch)(buffer, x, y, z);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence)
{
    spy.submissions++;
    return REAL(vkQueueSubmit)(queue, count, submits, fence);
}

VkResult vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                         uint64_t timeout)
{
    spy.waits++;
    VkResult result = REAL(vkWaitForFences)(device, count, fences, all, timeout);
    return spy.lose_device ? VK_ERROR_DEVICE_LOST : result;
}

VkResult vkQueueWaitIdle(VkQueue queue)
{
    spy.waits++;
    return REAL(vkQueueWaitIdle)(queue);
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory)
{
    spy.allocations++;
    return spy.refuse_memory ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                             : REAL(vkAllocateMemory)(device, info, callbacks, memory);
}

VkResult vkCreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                               const VkAllocationCallbacks *callbacks, VkPipelineCache *cache)
{
    spy.compilations += !info->initialDataSize;
    return REAL(vkCreatePipelineCache)(device, info, callbacks, cache);
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all)
{
    REAL(vkGetPhysicalDeviceProperties2)(device, all);
    if (spy.pretend_gpu)
        all->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}
