core_sources += files(
  'batch.c',
  'event.c',
  'generator.c',
  'prefixes.c',
  'prompt.c',
  'request.c',
  'scheduler.c',
  'submit.c',
)
