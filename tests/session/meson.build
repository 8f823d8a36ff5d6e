suites += {
  'batches': {'sources': files('batches.c')},
  'outputs': {'sources': files('outputs.c')},
  'sessions': {'sources': files('sessions.c')},
}
