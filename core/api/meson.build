core_sources += files('options.c', 'tensors.c', 'version.c')
