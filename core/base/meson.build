core_sources += files('bytes.c', 'error.c', 'file.c', 'json.c', 'system.c')
