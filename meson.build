project(
  'libomni', 'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
# Contraction is off because results must not depend on where the compiler finds a multiply-add.
add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-ffp-contract=off', language: 'c')
add_project_arguments(
  cc.get_supported_arguments('-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes'),
  language: 'c',
)
threads = dependency('threads')
libm = cc.find_library('m')
public_include = include_directories('include')
plugin_dir = get_option('libdir') / 'omni'
# The way from bindir to libdir, for a prefix that the dynamic linker does not know, or that is moved.
command_rpath = '$ORIGIN'
foreach part : get_option('bindir').split('/')
  command_rpath = command_rpath / '..'
endforeach
command_rpath = get_option('prefix') == '/usr' ? '' : command_rpath / get_option('libdir')

subdir('core')

libomni = shared_library(
  'omni',
  link_whole: core,
  include_directories: public_include,
  dependencies: core_deps,
  link_args: ['-Wl,--version-script=' + version_script],
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
)
omni_dep = declare_dependency(link_with: libomni, include_directories: public_include)
install_headers('include/omni/omni.h', 'include/omni/plugin.h', subdir: 'omni')

subdir('backends')
subdir('plugins')
# The library finds its plugins in omni/ beside itself, in the build tree as in an installed prefix.
plugin_folder = custom_target(
  'plugin-folder',
  output: 'omni',
  command: ['ln', '-sfn', 'plugins', '@OUTPUT@'],
  build_by_default: true,
)
subdir('pkgconfig')
subdir('tools')
subdir('tools/manual')
subdir('tests')
if get_option('python')
  subdir('bindings/python')
endif
