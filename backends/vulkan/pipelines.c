/* Kernels: embedded SPIR-V, specialised by the variant's constants. */
#include "vulkan/objects.h"

#define DECLARE(name) extern const gpu_bytes gpu_source_##name;
GPU_KERNELS(DECLARE)
extern const gpu_bytes gpu_source_gemv_dot, gpu_source_gemm_dot, gpu_source_matrix;

gpu_bytes gpu_driver_source(const gpu_variant *variant)
{
#define SOURCE(name) &gpu_source_##name,
    static const gpu_bytes *const sources[] = {
        GPU_KERNELS(SOURCE)
#ifdef MATRIX_UNITS
            & gpu_source_matrix,
#endif
    };
    if (variant->integer_dot)
        return variant->kind == gpu_kernel_gemv ? gpu_source_gemv_dot : gpu_source_gemm_dot;
    return *sources[variant->kind];
}

static int32_t create_pipeline(const gpu_driver *driver, const gpu_variant *variant,
                               VkPipelineCache cache, VkPipeline *pipeline, omni_message *why)
{
#define ENTRY(id, name) {id, offsetof(gpu_variant, name), sizeof(uint32_t)},
    static const VkSpecializationMapEntry entries[] = {GPU_CONSTANTS(ENTRY)};
    VkSpecializationInfo constants = {sizeof entries / sizeof *entries, entries, sizeof *variant,
                                      variant};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL,
        driver->subgroup_size};
    gpu_bytes source = gpu_driver_source(variant);
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = source.bytes, .pCode = source.data};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage =
            {
                .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = driver->subgroup_size ? &size : NULL,
                .flags = driver->subgroup_size
                             ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                             : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .pName = "main",
                .pSpecializationInfo = &constants,
            },
        .layout = driver->layout,
    };
    VK_TRY(vkCreateShaderModule, driver->device, &code, NULL, &info.stage.module);
    VkResult result = vkCreateComputePipelines(driver->device, cache, 1, &info, NULL, pipeline);
    vkDestroyShaderModule(driver->device, info.stage.module, NULL);
    return vulkan_check(result, "vkCreateComputePipelines", why);
}

static gpu_bytes cache_data(const gpu_driver *driver, VkPipelineCache cache)
{
    size_t bytes = 0;
    void *data = vkGetPipelineCacheData(driver->device, cache, &bytes, NULL)
                     ? NULL
                     : driver->host->alloc(bytes, 1);
    if (data && vkGetPipelineCacheData(driver->device, cache, &bytes, data) == VK_SUCCESS)
        return (gpu_bytes){data, bytes};
    driver->host->free(data);
    return (gpu_bytes){0};
}

int32_t gpu_driver_compile(gpu_driver *driver, const gpu_variant *variant, gpu_bytes *compiled,
                           void **kernel, omni_message *why)
{
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = compiled->bytes,
                                      .pInitialData = compiled->data};
    VkPipelineCache cache;
    VkPipeline pipeline = VK_NULL_HANDLE;
    VK_TRY(vkCreatePipelineCache, driver->device, &info, NULL, &cache);
    int32_t result = create_pipeline(driver, variant, cache, &pipeline, why);
    if (!result && !compiled->data)
        *compiled = cache_data(driver, cache);
    vkDestroyPipelineCache(driver->device, cache, NULL);
    *kernel = pipeline;
    return result;
}

void gpu_driver_discard(gpu_driver *driver, void *kernel)
{
    vkDestroyPipeline(driver->device, kernel, NULL);
}
