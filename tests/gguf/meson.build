suites += {
  'gguf-values': {'sources': files('values.c', '../model/folders.c')},
  'gguf-files': {'sources': files('files.c', '../model/folders.c')},
}
