# The Python package, with its own copy of the library and plugins. A wheel holds this tag alone.
package_dir = import('python').find_installation().get_install_dir(pure: false) / 'libomni'
install_subdir(
  'libomni',
  strip_directory: true,
  exclude_directories: ['__pycache__', 'ray/__pycache__'],
  install_dir: package_dir,
  install_tag: 'python-runtime',
)
foreach binary : [libomni] + plugins
  is_library = binary.name() == 'omni'
  custom_target(
    'python-' + binary.name(),
    input: binary,
    output: is_library ? 'libomni.so' : binary.name() + '.so',
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: is_library ? package_dir : package_dir / 'omni',
    install_tag: 'python-runtime',
  )
endforeach
