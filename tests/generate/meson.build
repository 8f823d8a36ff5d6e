suites += {
  'sampler': {'sources': files('sampler.c')},
  'requests': {'sources': files('harness.c', 'requests.c')},
  'results': {'sources': files('harness.c', 'results.c')},
  'saving': {'sources': files('harness.c', 'saving.c')},
  'reuse': {'sources': files('harness.c', 'reuse.c', '../model/folders.c')},
  'scheduling': {'sources': files('harness.c', 'scheduling.c')},
  'speculation': {'sources': files('harness.c', 'speculation.c')},
}

foreach name, env : gpu_envs
  test(
    'speculation-' + name,
    executable('test-speculation-' + name, suites['speculation']['sources'], dependencies: support_dep),
    env: env,
    suite: 'gpu',
    depends: plugins,
    timeout: 600,
  )
endforeach

benchmark('sampler', executable('bench-sampler', 'bench-sampler.c', dependencies: core_dep))
