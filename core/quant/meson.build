core_sources += files('floats.c', 'quantise.c')
