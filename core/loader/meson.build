core_sources += files('runtime.c', 'search.c')
