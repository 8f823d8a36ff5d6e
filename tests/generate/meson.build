suites += {
  'sampler': {'sources': files('sampler.c')},
  'requests': {'sources': files('harness.c', 'requests.c')},
  'results': {'sources': files('harness.c', 'results.c')},
  'saving': {'sources': files('harness.c', 'saving.c')},
  'reuse': {'sources': files('harness.c', 'reuse.c')},
  'scheduling': {'sources': files('harness.c', 'scheduling.c')},
  'speculation': {'sources': files('harness.c', 'speculation.c')},
}

benchmark('sampler', executable('bench-sampler', 'bench-sampler.c', dependencies: core_dep))
