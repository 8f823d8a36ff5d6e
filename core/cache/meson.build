core_sources += files('cache.c', 'pages.c', 'read.c', 'reuse.c', 'session.c', 'step.c')
