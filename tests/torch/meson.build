running = files('running.c', '../model/folders.c')
suites += {
  'torch-checkpoints': {'sources': files('checkpoints.c')},
  'adapters': {'sources': files('adapters.c') + running},
  'export': {'sources': files('export.c') + running},
}
