core_sources += files('facts.c', 'options.c', 'tensors.c', 'tensors_load.c', 'version.c')
