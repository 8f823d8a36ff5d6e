/* Finds and opens a Vulkan device. */
#include "vulkan/objects.h"

#include <string.h>
#include <xxhash.h>

enum { MOST_DEVICES = 32, MOST_FAMILIES = 16, MOST_UNITS = 256, LAVAPIPE_LOOP_LIMIT = 65535 };

const char gpu_driver_name[] = "vulkan";

int32_t vulkan_check(VkResult result, const char *call, omni_message *why)
{
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE:
        return OMNI_PLUGIN_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "%s: out of memory", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "%s: out of device memory", call);
    case VK_ERROR_TOO_MANY_OBJECTS:
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "%s: the device allows no more of these", call);
    case VK_ERROR_DEVICE_LOST:
        return refuse(why, OMNI_PLUGIN_FAILED, "%s: the device was lost", call);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return refuse(why, OMNI_PLUGIN_FAILED, "no Vulkan driver is installed");
    case VK_ERROR_INITIALIZATION_FAILED:
        return refuse(why, OMNI_PLUGIN_FAILED, "%s: no driver could start a device", call);
    default:
        return refuse(why, OMNI_PLUGIN_FAILED, "%s: Vulkan error %d", call, result);
    }
}

/* Better kinds of device have lower numbers. Those that cannot run the kernels have none. */
static int preference(VkPhysicalDevice physical)
{
    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups, {0}};
    vkGetPhysicalDeviceProperties(physical, &all.properties);
    if (all.properties.apiVersion < VK_API_VERSION_1_1)
        return -1;
    vkGetPhysicalDeviceProperties2(physical, &all);
    if (!(subgroups.supportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT))
        return -1;
    VkPhysicalDeviceType type = all.properties.deviceType;
    return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0
           : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 2
                                                        : 1;
}

static int32_t find_device(gpu_driver *driver, uint32_t index, omni_message *why)
{
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "libomni",
                                     .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    VK_MAKE(driver->instance, vkCreateInstance, &info, NULL);
    VkPhysicalDevice devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    VK_TRY(vkEnumeratePhysicalDevices, driver->instance, &count, devices);
    for (int wanted = 0; wanted <= 2; wanted++)
        for (uint32_t i = 0; i < count; i++)
            if (preference(devices[i]) == wanted && index-- == 0) {
                driver->physical = devices[i];
                return OMNI_PLUGIN_OK;
            }
    return refuse(why, OMNI_PLUGIN_FAILED, "no device has Vulkan 1.1 with subgroup arithmetic");
}

/* Also false without memory, which only costs the extension. */
static bool has_extension(const gpu_driver *driver, const char *name)
{
    uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(driver->physical, NULL, &count, NULL);
    VkExtensionProperties *all = driver->host->alloc(count, sizeof *all);
    bool found = false;
    if (all && vkEnumerateDeviceExtensionProperties(driver->physical, NULL, &count, all) >= 0)
        for (uint32_t i = 0; i < count; i++)
            found |= strcmp(all[i].extensionName, name) == 0;
    driver->host->free(all);
    return found;
}

static uint64_t free_memory(gpu_driver *driver)
{
    bool budgeted = has_extension(driver, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
        .pNext = budgeted ? &budget : NULL};
    vkGetPhysicalDeviceMemoryProperties2(driver->physical, &all);
    driver->memory = all.memoryProperties;
    uint64_t most = 0;
    for (uint32_t i = 0; i < driver->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &driver->memory.memoryHeaps[i];
        uint64_t left = budget.heapBudget[i] - MIN(budget.heapUsage[i], budget.heapBudget[i]);
        if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            most = MAX(most, budgeted ? left : heap->size);
    }
    return most;
}

/* The optional features, as one chain to ask for and then to enable. */
typedef struct {
    VkPhysicalDeviceFeatures2 all;
    VkPhysicalDeviceVulkan13Features of_1_3;
    VkPhysicalDeviceVulkan12Features of_1_2;
    VkPhysicalDeviceVulkan11Features of_1_1;
#ifdef MATRIX_UNITS
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
#endif
    const char *extension; /* or NULL */
} features;

static void keep_used_features(features *f)
{
    VkPhysicalDeviceVulkan13Features *c = &f->of_1_3;
    VkPhysicalDeviceVulkan12Features *b = &f->of_1_2;
    VkPhysicalDeviceVulkan11Features *a = &f->of_1_1;
    *c = (VkPhysicalDeviceVulkan13Features){c->sType,
                                            c->pNext,
                                            .subgroupSizeControl = c->subgroupSizeControl,
                                            .computeFullSubgroups = c->computeFullSubgroups,
                                            .shaderIntegerDotProduct = c->shaderIntegerDotProduct,
                                            .maintenance4 = c->maintenance4};
    *b = (VkPhysicalDeviceVulkan12Features){b->sType, b->pNext, .shaderFloat16 = b->shaderFloat16,
                                            .vulkanMemoryModel = b->vulkanMemoryModel,
                                            .vulkanMemoryModelDeviceScope =
                                                b->vulkanMemoryModelDeviceScope};
    *a = (VkPhysicalDeviceVulkan11Features){a->sType, a->pNext,
                                            .storageBuffer16BitAccess = a->storageBuffer16BitAccess};
}

#ifdef MATRIX_UNITS
static bool divides(uint32_t size, uint32_t whole)
{
    return size >= 8 && whole % size == 0;
}

static void find_matrix_unit(const gpu_driver *driver, features *f, gpu_traits *traits)
{
    if (!driver->subgroup_size || !f->of_1_2.shaderFloat16 || !f->of_1_2.vulkanMemoryModel ||
        !has_extension(driver, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
        return;
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            driver->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR units[MOST_UNITS];
    uint32_t count = MOST_UNITS;
    for (uint32_t i = 0; i < count; i++)
        units[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!list || list(driver->physical, &count, units) < 0)
        return;
    for (const VkCooperativeMatrixPropertiesKHR *unit = units; unit < units + count; unit++)
        if (unit->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && unit->BType == unit->AType &&
            unit->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && unit->ResultType == unit->CType &&
            unit->scope == VK_SCOPE_SUBGROUP_KHR && divides(unit->MSize, 16) &&
            divides(unit->NSize, 32) && divides(unit->KSize, GPU_STEP) &&
            unit->MSize * unit->NSize * unit->KSize >
                traits->unit_rows * traits->unit_outputs * traits->unit_depth) {
            traits->unit_rows = unit->MSize;
            traits->unit_outputs = unit->NSize;
            traits->unit_depth = unit->KSize;
            traits->unit_threads = driver->subgroup_size;
            f->matrices = (VkPhysicalDeviceCooperativeMatrixFeaturesKHR){
                VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
                .cooperativeMatrix = VK_TRUE};
            f->of_1_1.pNext = &f->matrices;
            f->extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        }
}
#endif

/* What only devices of Vulkan 1.3 are asked. */
static void describe_modern(gpu_driver *driver, features *f, gpu_traits *traits)
{
    VkPhysicalDeviceVulkan13Properties modern = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    vkGetPhysicalDeviceProperties2(
        driver->physical,
        &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &modern, {0}});
    f->all =
        (VkPhysicalDeviceFeatures2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &f->of_1_3, {0}};
    f->of_1_3.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
    f->of_1_3.pNext = &f->of_1_2;
    f->of_1_2.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    f->of_1_2.pNext = &f->of_1_1;
    f->of_1_1.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES;
    vkGetPhysicalDeviceFeatures2(driver->physical, &f->all);
    keep_used_features(f);
    traits->has_dot = f->of_1_3.shaderIntegerDotProduct;
    traits->fast_dot = traits->has_dot && modern.integerDotProduct4x8BitPackedSignedAccelerated;
    /* Left free, a compiler could give two variants of a kernel different sizes, and so sums. */
    uint32_t size = MAX(modern.minSubgroupSize, MIN(32, modern.maxSubgroupSize));
    if (f->of_1_3.subgroupSizeControl && f->of_1_3.computeFullSubgroups && size <= 64 &&
        modern.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
        (uint64_t)size * modern.maxComputeWorkgroupSubgroups >= 256)
        driver->subgroup_size = size;
#ifdef MATRIX_UNITS
    find_matrix_unit(driver, f, traits);
#endif
}

static void describe(gpu_driver *driver, features *f, gpu_traits *traits)
{
    VkPhysicalDeviceMaintenance3Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes, {0}};
    vkGetPhysicalDeviceProperties2(driver->physical, &all);
    const VkPhysicalDeviceProperties *own = &all.properties;
    uint32_t ids[] = {own->vendorID, own->deviceID, own->driverVersion};
    bool software = own->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    *traits = (gpu_traits){
        .is_gpu = !software,
        .memory = free_memory(driver),
        .binding = MIN(own->limits.maxStorageBufferRange, sizes.maxMemoryAllocationSize),
        .threads =
            MIN(own->limits.maxComputeWorkGroupInvocations, own->limits.maxComputeWorkGroupSize[0]),
        .workspace = own->limits.maxComputeSharedMemorySize,
        .loop_limit = software && own->vendorID == VK_VENDOR_ID_MESA ? LAVAPIPE_LOOP_LIMIT : 0,
        .identity =
            XXH3_64bits_withSeed(own->pipelineCacheUUID, VK_UUID_SIZE, XXH3_64bits(ids, sizeof ids)),
    };
    snprintf(traits->name.text, sizeof traits->name.text, "%s", own->deviceName);
    if (own->apiVersion >= VK_API_VERSION_1_3)
        describe_modern(driver, f, traits);
}

int32_t gpu_driver_describe(const omni_host *host, uint32_t index, gpu_traits *traits,
                            omni_message *why)
{
    gpu_driver driver = {.host = host};
    int32_t result = find_device(&driver, index, why);
    if (!result)
        describe(&driver, &(features){0}, traits);
    vkDestroyInstance(driver.instance, NULL);
    return result;
}

/* A queue without graphics, if there is one, does not hold up the desktop. */
static void choose_family(gpu_driver *driver)
{
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES, best = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(driver->physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        VkQueueFlags flags = families[i].queueFlags;
        uint32_t merit = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0 : flags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
        driver->family = merit > best ? i : driver->family;
        best = MAX(best, merit);
    }
}

static int32_t create_layouts(gpu_driver *driver, omni_message *why)
{
    VkDescriptorSetLayoutBinding bindings[GPU_BINDINGS];
    for (uint32_t i = 0; i < GPU_BINDINGS; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = GPU_BINDINGS, .pBindings = bindings};
    VK_MAKE(driver->set_layout, vkCreateDescriptorSetLayout, driver->device, &set, NULL);
    VkPipelineLayoutCreateInfo layout = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &driver->set_layout,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges =
            &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(gpu_parameters)},
    };
    VK_MAKE(driver->layout, vkCreatePipelineLayout, driver->device, &layout, NULL);
    return OMNI_PLUGIN_OK;
}

int32_t gpu_driver_open(const omni_host *host, uint32_t index, gpu_traits *traits,
                        gpu_driver **opened, omni_message *why)
{
    gpu_driver *driver = *opened = host->alloc(1, sizeof *driver);
    if (!driver)
        return no_memory(why, "the device");
    driver->host = host;
    pthread_mutex_init(&driver->lock, NULL);
    GPU_TRY(find_device(driver, index, why));
    features f = {0};
    describe(driver, &f, traits);
    choose_family(driver);
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = driver->family, .queueCount = 1,
                                     .pQueuePriorities = &(float){0.5f}};
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = f.all.pNext,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = f.extension != NULL,
        .ppEnabledExtensionNames = &f.extension,
    };
    VK_MAKE(driver->device, vkCreateDevice, driver->physical, &info, NULL);
    vkGetDeviceQueue(driver->device, driver->family, 0, &driver->queue);
    return create_layouts(driver, why);
}

void gpu_driver_close(gpu_driver *driver)
{
    if (driver->device) {
        vkDestroyPipelineLayout(driver->device, driver->layout, NULL);
        vkDestroyDescriptorSetLayout(driver->device, driver->set_layout, NULL);
        vkDestroyDevice(driver->device, NULL);
    }
    vkDestroyInstance(driver->instance, NULL);
    driver->host->free(driver);
}
