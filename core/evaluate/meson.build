core_sources += files('collect.c', 'evaluate.c', 'prepare.c')
