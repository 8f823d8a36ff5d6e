gpu_dep = declare_dependency(dependencies: [backend_dep, dependency('libxxhash')])
gpu_planner = static_library(
  'gpu',
  'attention.c', 'backend.c', 'device.c', 'flow.c', 'kernel_cache.c', 'pack.c', 'pass.c', 'plan.c',
  'pool.c', 'products.c', 'program.c', 'weights.c',
  dependencies: gpu_dep,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  build_by_default: false,
)

gpu_kernels = {}
foreach name : [
  'attend', 'combine', 'embed', 'gemm', 'gemv', 'merge', 'norm', 'route', 'shares', 'sort', 'store',
  'top',
]
  gpu_kernels += {name: files('kernels' / name + '.kernel')}
endforeach
gpu_kernel_parts = files(
  'kernels/group.kernel', 'kernels/heads.kernel', 'kernels/input.kernel', 'kernels/layout.h',
  'kernels/multiply.kernel', 'kernels/numbers.kernel', 'kernels/product.kernel',
  'kernels/value.kernel', 'kernels/weights.kernel',
)
gpu_kernel_include = '-I' + meson.current_source_dir() / 'kernels'
gpu_embed = find_program('embed.py')
