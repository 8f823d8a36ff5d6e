suites += {
  'json': {'sources': files('json.c')},
  'facts': {'sources': files('facts.c')},
  'options': {'sources': files('options.c')},
  'plugins': {'sources': files('plugins.c')},
}
