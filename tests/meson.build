check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

test_env = environment({
  'OMNI_PLUGIN_PATH': meson.project_build_root() / 'plugins',
  'OMNI_FIXTURES': meson.current_source_dir() / 'fixtures',
})

subdir('support')

# Each folder adds to `suites`: {name: {'sources': files, 'dependencies': optional list}}.
suites = {}
foreach area : ['backends', 'base', 'bench', 'command', 'fuzz', 'generate', 'gguf', 'gpu', 'grammar', 'host', 'limits', 'model', 'reply', 'session', 'template', 'text', 'torch']
  subdir(area)
endforeach

foreach name, suite : suites
  test(
    name,
    executable(
      'test-' + name, suite['sources'],
      dependencies: [support_dep] + suite.get('dependencies', []),
    ),
    env: test_env,
    depends: plugins,
    timeout: 600,
  )
endforeach
