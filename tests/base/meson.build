suites += {
  'options': {'sources': files('options.c')},
  'plugins': {'sources': files('plugins.c')},
}
