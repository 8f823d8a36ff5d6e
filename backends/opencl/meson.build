opencl = dependency('OpenCL', required: get_option('opencl'))
if not opencl.found()
  subdir_done()
endif

sources = files('probe.kernel')
foreach name, source : gpu_kernels
  sources += source
endforeach

backends += {
  'opencl': static_library(
    'opencl-backend', 'device.c', 'lists.c', 'programs.c',
    custom_target(
      input: sources,
      output: 'sources.c',
      command: [
        gpu_embed, gpu_kernel_include, '-I' + meson.current_source_dir(), '@OUTPUT@', '@INPUT@',
      ],
      depend_files: [gpu_kernel_parts, 'prelude.kernel'],
    ),
    objects: gpu_planner.extract_all_objects(recursive: false),
    dependencies: [gpu_dep, opencl],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
}
