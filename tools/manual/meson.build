wanted = get_option('manual').require(
  not is_disabler(omni_command) and not meson.is_cross_build(),
  error_message: 'it is written by running the omni command',
)
manual = []
if wanted.allowed()
  manual += custom_target(
    'manual',
    output: ['omni.1', 'omni'],
    command: [find_program('write.py'), omni_command, '@OUTPUT@'],
    install: true,
    install_dir: [get_option('mandir') / 'man1', get_option('datadir') / 'bash-completion/completions'],
    install_tag: ['man', 'runtime'],
  )
endif
