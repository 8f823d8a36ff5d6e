suites += {
  'quantise': {'sources': files('quantise.c')},
  'model-import': {'sources': files('import.c', 'folders.c')},
  'model-files': {'sources': files('files.c', 'folders.c')},
  'safetensors': {'sources': files('safetensors.c', 'folders.c')},
  'model-wild': {'sources': files('wild.c', 'folders.c')},
  'model-logits': {'sources': files('logits.c', 'answers.c', 'folders.c')},
  'model-options': {'sources': files('options.c', 'answers.c', 'folders.c')},
  'model-positions': {'sources': files('positions.c', 'answers.c', 'folders.c')},
}

executable('bench-load', 'bench-load.c', dependencies: omni_dep)
