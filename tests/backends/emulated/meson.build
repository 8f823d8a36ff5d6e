# A cpu plugin whose VNNI tiers run on any x86-64 CPU, for scripts/cross.
emulated_tiers = []
foreach tier : ['avxvnni', 'avx512']
  emulated_tiers += static_library(
    'emulated-' + tier, kernel_sources,
    c_args: [cpu_tiers[tier][0], kernel_args, rolled, '-DTIER=' + tier, '-Wno-psabi'],
    dependencies: backend_dep,
    gnu_symbol_visibility: 'hidden',
    pic: true,
    build_by_default: false,
  )
endforeach

# The linker takes only what is still missing from the real backend.
alias_target('emulated', shared_module(
  'omni-cpu', '../../../backends/cpu/tiers.c', '../../../plugins/cpu.c',
  name_prefix: '',
  link_whole: emulated_tiers,
  link_with: backends['cpu'],
  dependencies: backend_dep,
  build_by_default: false,
))
