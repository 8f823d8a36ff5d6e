executable('write-shape', 'write-shape.c', 'shapes.c')

gpu_tests = static_library(
  'gpu-tests', 'choice.c', 'failures.c', 'running.c', 'shapes.c', 'steps.c',
  include_directories: include_directories('..'),
  dependencies: [check, core_dep],
  build_by_default: false,
)
foreach name, env : gpu_envs
  headers = (name == 'vulkan' ? vulkan : opencl).partial_dependency(compile_args: true)
  test(
    'gpu-' + name,
    executable(
      'test-gpu-' + name, 'spy_' + name + '.c',
      link_whole: gpu_tests,
      dependencies: [support_dep, headers],
      export_dynamic: true,
    ),
    env: env,
    suite: 'gpu',
    depends: plugins,
    timeout: 1200,
    priority: 1,
  )
  executable('bandwidth-' + name, 'bandwidth.c', link_with: backends[name], dependencies: gpu_dep)
endforeach
