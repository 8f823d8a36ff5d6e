core_sources += files('packing.c', 'restore.c', 'save.c', 'stream.c')
