core_sources += files(
  'batch.c',
  'costs.c',
  'drafter.c',
  'event.c',
  'generator.c',
  'lookup.c',
  'prefixes.c',
  'prompt.c',
  'request.c',
  'scheduler.c',
  'speculator.c',
  'submit.c',
)
