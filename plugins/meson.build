plugins = []
foreach name, backend : backends
  on_gpu = name in ['vulkan', 'opencl']
  plugins += shared_module(
    'omni-' + name, on_gpu ? 'gpu.c' : name + '.c',
    name_prefix: '',
    link_with: backend,
    # GPU drivers leave threads and exit handlers behind, so their loaders must stay mapped.
    link_args: ['-Wl,--no-undefined'] + (on_gpu ? ['-Wl,-z,nodelete'] : []),
    dependencies: backend_dep,
    install: true,
    install_dir: plugin_dir,
  )
endforeach
