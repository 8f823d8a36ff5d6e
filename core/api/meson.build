core_sources += files('options.c', 'version.c')
