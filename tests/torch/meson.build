suites += {
  'torch-checkpoints': {'sources': files('checkpoints.c')},
}
