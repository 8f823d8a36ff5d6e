core_sources += files('checkpoint.c', 'safetensors.c')
