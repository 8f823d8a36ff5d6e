pkgconfig = import('pkgconfig')
plugin_variable = 'plugindir=${libdir}/omni'

pkgconfig.generate(
  name: 'omni',
  description: 'Run decoder-only language models',
  libraries: ['-L${libdir}', '-lomni'],
  variables: plugin_variable,
)
pkgconfig.generate(
  name: 'omni-plugin',
  description: 'Write a backend for libomni',
  variables: plugin_variable,
)
