core_sources += files('calls.c',  'forms.c', 'frame.c', 'reply.c', 'request.c', 'tools.c')
