core_sources += files('options.c', 'tensors.c', 'tensors_load.c', 'version.c')
