python = find_program('python3')
foreach name : ['chat', 'commands', 'constraints', 'export', 'hub', 'package', 'serve', 'soak']
  test(
    'command-' + name, python,
    args: ['-B', files('test_' + name + '.py')],
    env: {
      'OMNI_BUILD': meson.project_build_root(),
      'OMNI_SANITIZE': get_option('b_sanitize'),
    },
    # Without the command, this is a disabler and these tests are left out.
    depends: [omni_command, manual, options_page, plugin_folder, plugins],
    timeout: 600,
  )
endforeach
