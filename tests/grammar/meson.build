suites += {
  'grammar': {'sources': files('harness.c', 'languages.c')},
  'constraints': {'sources': files('harness.c', 'sampling.c')},
}

benchmark('constraints', executable('bench-constraints', 'bench-constraints.c', dependencies: core_dep))
