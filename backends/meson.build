backend_dep = declare_dependency(
  include_directories: [public_include, include_directories('.')],
  dependencies: [libm, threads],
)

backends = {}
subdir('reference')
subdir('cpu')
subdir('gpu')
subdir('vulkan')
subdir('opencl')
