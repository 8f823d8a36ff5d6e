core_sources += files('checkpoint.c', 'safetensors.c')
core_sources += files('gguf.c')
