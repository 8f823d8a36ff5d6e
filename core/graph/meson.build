core_sources += files('forward.c')
