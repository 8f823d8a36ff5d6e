suites += {
  'limits': {'sources': files('capped.c', 'files.c', 'requests.c', '../grammar/harness.c', '../model/folders.c')},
}

benchmark('scaling', executable('bench-scaling', 'bench-scaling.c', dependencies: core_dep))
