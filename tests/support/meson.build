# Calls to these go through faults.c.
wrapped = []
foreach name : [
  'om_alloc', 'om_realloc', 'om_free', 'om_map', 'om_unmap', 'om_pread', 'om_thread_start',
  'om_thread_join', 'om_thread_forget',
]
  wrapped += '-Wl,--wrap=' + name
endforeach

support_dep = declare_dependency(
  link_whole: static_library(
    'test-support', 'expected.c', 'faults.c', 'support.c',
    c_args: '-DTIERS="@0@"'.format('","'.join(cpu_tiers.keys())),
    dependencies: [check, core_dep],
  ),
  include_directories: include_directories('..'),
  link_args: wrapped + '-Wl,--wrap=_tcase_add_test',
  dependencies: [check, core_dep],
)
