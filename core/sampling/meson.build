core_sources += files('row.c', 'sampler.c', 'settings.c')
