/* What the parts of the Vulkan driver share. */
#ifndef BACKENDS_VULKAN_OBJECTS_H
#define BACKENDS_VULKAN_OBJECTS_H

#include "gpu/driver.h"

#include <pthread.h>
#include <vulkan/vulkan.h>

struct gpu_driver {
    const omni_host *host;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t subgroup_size; /* that every kernel is held to, or 0 if the device has no such control */
    uint32_t family;
    VkDevice device;
    VkQueue queue;
    pthread_mutex_t lock; /* guards the queue */
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
};

/* Turns a result into a slot's, with a reason that names the call. */
int32_t vulkan_check(VkResult result, const char *call, omni_message *why);
#define VK_TRY(function, ...) GPU_TRY(vulkan_check(function(__VA_ARGS__), #function, why))
/* The same for a call whose last argument gets a handle. A failure may leave anything there, so
 * `place` is set only after success. */
#define VK_MAKE(place, function, ...)          \
    do {                                       \
        __typeof__(place) made_;               \
        VK_TRY(function, __VA_ARGS__, &made_); \
        (place) = made_;                       \
    } while (0)

#endif
