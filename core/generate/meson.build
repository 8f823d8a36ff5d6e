core_sources += files('event.c', 'generator.c', 'prompt.c', 'request.c', 'scheduler.c')
