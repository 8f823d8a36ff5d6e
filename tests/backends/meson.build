suites += {
  'kernels': {'sources': files('kernels.c', 'rig.c')},
  'threads': {
    'sources': files('threads.c'),
    'dependencies': [backend_dep, declare_dependency(link_with: backends['cpu'])],
  },
}

if 'avx512' in cpu_tiers
  subdir('emulated')
endif
