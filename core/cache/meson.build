core_sources += files('cache.c', 'evaluate.c', 'pages.c', 'session.c', 'step.c')
