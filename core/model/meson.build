core_sources += files(
  'architectures.c', 'config.c', 'defaults.c', 'describe.c', 'import.c', 'model.c', 'plan.c', 'rope.c',
)
