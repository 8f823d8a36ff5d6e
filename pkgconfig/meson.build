pkgconfig = import('pkgconfig')
plugin_variable = 'plugindir=${libdir}/omni'

pkgconfig.generate(
  libomni,
  description: 'Run decoder-only language models',
  variables: plugin_variable,
)
pkgconfig.generate(
  name: 'omni-plugin',
  description: 'Write a backend for libomni',
  variables: plugin_variable,
)
