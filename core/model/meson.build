core_sources += files(
  'adapter.c',
  'architectures.c',
  'chunk.c',
  'config.c',
  'copy.c',
  'defaults.c',
  'describe.c',
  'fingerprint.c',
  'headers.c',
  'import.c',
  'infer.c',
  'merge.c',
  'model.c',
  'names.c',
  'outline.c',
  'plan.c',
  'rope.c',
)
core_sources += files(
  'export.c', 'export_config.c', 'export_weights.c', 'lora.c', 'peft.c', 'reading.c',
)
