core_sources = []
foreach part : ['api', 'base', 'cache', 'evaluate', 'formats', 'generate', 'grammar', 'graph', 'loader',
                'model', 'quant', 'reply', 'sampling', 'state', 'text']
  subdir(part)
endforeach

core_deps = [
  dependency('json-c'),
  dependency('libpcre2-8'),
  dependency('libutf8proc'),
  dependency('libxxhash'),
  dependency('libzip'),
  dependency('dl'),
  threads,
  libm,
]
core_include = include_directories('.')

# The tests link this archive, so that they can reach inside and replace base/system.h.
core = static_library(
  'omni-core', core_sources,
  c_args: ['-DOM_VERSION="@0@"'.format(meson.project_version()), '-fno-semantic-interposition'],
  include_directories: [public_include, core_include],
  dependencies: core_deps,
  pic: true,
)
core_dep = declare_dependency(
  link_with: core,
  include_directories: [public_include, core_include],
  dependencies: core_deps,
)
version_script = meson.current_source_dir() / 'libomni.map'
