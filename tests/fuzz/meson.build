# {name: {'sources': files, 'dependencies': optional list}}. seeds.py has a row for each.
fuzz_targets = {}
foreach name : ['calls', 'constraint', 'gguf', 'safetensors', 'session', 'template', 'tokenizer', 'torch']
  fuzz_targets += {name: {'sources': files(name + '.c')}}
endforeach
fuzz_targets += {'http': {'sources': files('http.c'), 'dependencies': [server_dep]}}

fuzz_dep = declare_dependency(
  link_whole: static_library('fuzz', 'fuzz.c', 'use.c', dependencies: core_dep),
  link_args: ['-Wl,--wrap=jinja_render', '-Wl,--wrap=om_map', '-Wl,--wrap=om_unmap'],
  dependencies: core_dep,
)
fuzz_seeds = custom_target(
  'fuzz-seeds',
  input: 'seeds.py',
  output: 'seeds',
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@'],
)

# scripts/fuzz compiles with this flag, and libFuzzer then supplies main.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
foreach name, target : fuzz_targets
  program = executable(
    'fuzz-' + name, target['sources'], fuzzing ? [] : 'replay.c',
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: [fuzz_dep] + target.get('dependencies', []),
  )
  findings = meson.current_source_dir() / 'findings' / name
  test(
    'fuzz-' + name, program,
    args: [fuzz_seeds.full_path() / name, import('fs').is_dir(findings) ? findings : []],
    env: {
      'OMNI_PLUGIN_PATH': meson.project_build_root() / 'plugins',
      'OMNI_FIXTURES': meson.project_source_root() / 'tests/fixtures',
      'OMNI_FUZZ_SEEDS': fuzz_seeds.full_path(),
    },
    depends: [plugins, fuzz_seeds],
    suite: 'fuzz',
    timeout: 300,
  )
endforeach
