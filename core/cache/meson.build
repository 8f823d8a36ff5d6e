core_sources += files('cache.c', 'pages.c', 'read.c', 'session.c', 'step.c')
