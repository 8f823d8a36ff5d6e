core_sources += files('blocks.c', 'floats.c', 'quantise.c')
