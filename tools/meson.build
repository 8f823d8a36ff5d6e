json_c = dependency('json-c')
options_page = executable('options-page', 'options_page.c', dependencies: [omni_dep, json_c])
run_target(
  'update-options-page',
  command: ['sh', '-c', '"$0" >"$1"', options_page, meson.project_source_root() / 'docs/options.md'],
)

omni_command = disabler()
server_dep = disabler()
command_deps = [
  # From 7.83, libcurl also withholds credentials from a redirect to another port or scheme.
  dependency('libcurl', version: '>=7.85', required: get_option('tools')),
  dependency('libcrypto', required: get_option('tools')),
  dependency('libedit', required: get_option('tools')),
  dependency('libmicrohttpd', version: '>=0.9.75', required: get_option('tools')),
]
foreach dep : command_deps
  if not dep.found()
    subdir_done()
  endif
endforeach

# The fuzzer links this too, with a libomni of its own.
server_deps = [omni_dep.partial_dependency(includes: true), json_c, libm, threads, command_deps]
server_dep = declare_dependency(
  link_with: static_library(
    'server',
    'args.c', 'report.c', 'util.c',
    'server/chat.c', 'server/choices.c', 'server/completions.c', 'server/embeddings.c',
    'server/engine.c', 'server/exchange.c', 'server/guard.c', 'server/params.c', 'server/response.c',
    'server/server.c', 'server/status.c',
    dependencies: server_deps,
  ),
  include_directories: '.',
  dependencies: server_deps,
)

omni_command = executable(
  'omni',
  files(
    'answer.c', 'input.c', 'main.c', 'model.c',
    'commands/backends.c', 'commands/bench.c', 'commands/chat.c', 'commands/eval.c',
    'commands/export.c', 'commands/info.c', 'commands/pull.c', 'commands/run.c',
    'commands/serve.c', 'commands/tokenize.c',
    'hub/blob.c', 'hub/cache.c', 'hub/http.c', 'hub/hub.c', 'hub/quant.c',
  ),
  dependencies: [server_dep, omni_dep],
  install: true,
  install_rpath: command_rpath,
)
alias_target('command', omni_command, plugin_folder, plugins)
