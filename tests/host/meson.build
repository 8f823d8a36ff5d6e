uses = files('uses.c', '../generate/harness.c')

stand_ins = []
foreach name : ['dlsym', 'fdatasync', 'fsync', 'mkdir', 'mkostemp64', 'open64', 'opendir', 'pwrite64',
                'rename', 'write']
  stand_ins += '-Wl,--wrap=' + name
endforeach

suites += {
  'failures': {
    'sources': files('allocator.c', 'failures.c', 'stand_ins.c') + uses,
    'dependencies': [declare_dependency(link_args: stand_ins)],
  },
  'host-life': {'sources': files('life.c', '../model/folders.c') + uses},
  'host-releases': {'sources': files('releases.c', '../generate/harness.c')},
  'host-stacks': {'sources': files('stacks.c') + uses},
  'numbers': {'sources': files('numbers.c', '../generate/harness.c', '../model/folders.c')},
}

test(
  'host-unload',
  executable(
    'test-host-unload', 'unload.c', uses,
    c_args: '-DLIBRARY="@0@"'.format(libomni.full_path()),
    dependencies: support_dep,
  ),
  env: test_env,
  depends: [libomni, plugins],
  timeout: 600,
)
foreach name, env : gpu_envs
  test(
    'numbers-' + name,
    executable('test-numbers-' + name, suites['numbers']['sources'], dependencies: support_dep),
    env: env,
    suite: 'gpu',
    depends: plugins,
    timeout: 600,
  )
endforeach

test('host-imports', find_program('python3'), args: ['-B', files('test_imports.py'), libomni, plugins])
