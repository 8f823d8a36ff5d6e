suites += {'sampler': {'sources': files('sampler.c')}}

benchmark('sampler', executable('bench-sampler', 'bench-sampler.c', dependencies: core_dep))
