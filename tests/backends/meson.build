suites += {
  'threads': {
    'sources': files('threads.c'),
    'dependencies': [backend_dep, declare_dependency(link_with: backends['cpu'])],
  },
}

if 'avx512' in cpu_tiers
  subdir('emulated')
endif

conformance = executable(
  'test-conformance',
  'attention.c', 'conformance.c', 'experts.c', 'models.c', 'products.c', 'rig.c', 'rows.c',
  'targets.c', '../generate/harness.c',
  dependencies: support_dep,
)
test('conformance', conformance, env: test_env, depends: plugins, timeout: 600)

# PoCL then compiles each kernel once, and not again for its workgroup's size.
gpu_envs = {}
foreach name, settings : {
  'opencl': {'POCL_WORK_GROUP_SPECIALIZATION': '0'},
  'vulkan': {
    'VK_INSTANCE_LAYERS': 'VK_LAYER_KHRONOS_validation',
    'VK_LAYER_SETTINGS_PATH': meson.current_source_dir(),
  },
}
  if name in backends
    env = test_env
    env.set('OMNI_TEST_BACKEND', name)
    env.set('MALLOC_PERTURB_', '256') # fills a software driver's new buffers with NaN
    env.set('XDG_CACHE_HOME', meson.project_build_root() / 'cache')
    foreach key, value : settings
      env.set(key, value)
    endforeach
    gpu_envs += {name: env}
    test(
      'conformance-' + name, conformance,
      env: env,
      suite: 'gpu',
      depends: plugins,
      timeout: 1200,
      priority: 2,
    )
  endif
endforeach
