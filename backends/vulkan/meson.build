# On 32-bit hosts Vulkan's handles are not pointers.
wanted = get_option('vulkan').require(cc.sizeof('void *') == 8, error_message: 'needs 64 bits')
vulkan = dependency('vulkan', version: '>=1.3', required: wanted)
glslc = find_program('glslc', required: wanted)
if not vulkan.found() or not glslc.found()
  subdir_done()
endif

compile_glsl = [glslc, '-fshader-stage=compute', '-std=450', '-O', gpu_kernel_include]
compile_glsl += '-I' + meson.current_source_dir()
plain = ['--target-env=vulkan1.1', '-DINTEGER_DOT=0']
modules = {}
foreach name, source : gpu_kernels
  modules += {name: [source, plain]}
  if name in ['gemm', 'gemv']
    modules += {name + '_dot': [source, ['--target-env=vulkan1.1', '-DINTEGER_DOT=1']]}
  endif
endforeach

# Debian 12's shader compiler and headers are too old for cooperative matrices.
for_units = ['--target-env=vulkan1.3', '-DINTEGER_DOT=0']
matrix_units = (
  cc.has_header_symbol('vulkan/vulkan.h', 'VK_KHR_cooperative_matrix', dependencies: vulkan)
  and run_command(compile_glsl, for_units, files('matrix.kernel'), '-o', '/dev/null', check: false)
    .returncode() == 0
)
if matrix_units
  modules += {'matrix': [files('matrix.kernel'), for_units]}
endif
summary('Vulkan matrix units', matrix_units, bool_yn: true)

spirv = []
foreach name, module : modules
  spirv += custom_target(
    input: module[0],
    output: name + '.spv',
    command: [compile_glsl, module[1], '@INPUT@', '-o', '@OUTPUT@'],
    depend_files: [gpu_kernel_parts, 'prelude.kernel'],
  )
endforeach

backends += {
  'vulkan': static_library(
    'vulkan-backend', 'buffers.c', 'device.c', 'lists.c', 'pipelines.c',
    custom_target(input: spirv, output: 'spirv.c', command: [gpu_embed, '@OUTPUT@', '@INPUT@']),
    c_args: matrix_units ? '-DMATRIX_UNITS' : [],
    objects: gpu_planner.extract_all_objects(recursive: false),
    dependencies: [gpu_dep, vulkan],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
}
