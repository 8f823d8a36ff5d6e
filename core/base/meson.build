core_sources += files('bytes.c', 'error.c', 'file.c', 'json.c', 'json_parse.c', 'json_string.c', 'system.c')
