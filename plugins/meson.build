plugins = []
foreach name, backend : backends
  plugins += shared_module(
    'omni-' + name, name + '.c',
    name_prefix: '',
    link_with: backend,
    link_args: '-Wl,--no-undefined',
    dependencies: backend_dep,
    install: true,
    install_dir: plugin_dir,
  )
endforeach
