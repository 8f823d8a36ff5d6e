core_sources += files(
  'adapter.c',
  'architectures.c',
  'config.c',
  'defaults.c',
  'describe.c',
  'import.c',
  'model.c',
  'plan.c',
  'rope.c',
)
