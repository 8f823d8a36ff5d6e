# Each tier's name, macros and instruction set, in the order of tiers.c.
cpu_tiers = {'portable': [[], []]}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mprfchw']
  # Keeps multiplications and additions in the order in which they are written.
  in_order = cc.get_supported_arguments('-fno-tree-ter')
  cpu_tiers += {
    'avx2': [['-DTIER_AVX2'], avx2 + in_order],
    'avxvnni': [['-DTIER_AVX2', '-DTIER_VNNI'], avx2 + ['-mavxvnni']],
    'avx512': [['-DTIER_AVX512'], avx2 + ['-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vnni']],
  }
elif host_machine.cpu_family() == 'aarch64'
  cpu_tiers = {
    'neon': [['-DTIER_NEON'], []],
    'dotprod': [['-DTIER_NEON', '-DTIER_DOTPROD'], ['-march=armv8.2-a+dotprod']],
    'i8mm': [['-DTIER_NEON', '-DTIER_DOTPROD', '-DTIER_I8MM'], ['-march=armv8.2-a+dotprod+i8mm']],
  }
endif

# The kernels rely on inlining and unrolling, so they are optimised whatever the build type.
kernel_sources = files(
  'kernels/attention.c', 'kernels/code_tiles.c', 'kernels/float_tiles.c', 'kernels/pack.c',
  'kernels/product.c', 'kernels/rows.c', 'kernels/tier.c',
)
kernel_args = ['-fno-math-errno', '-fno-strict-aliasing']
if 'neon' in cpu_tiers and cc.get_id() == 'gcc'
  # Scheduling before registers are allocated spills the sums.
  kernel_args += '-fno-schedule-insns'
endif
rolled = ['-DROLLED', '-O1']
effort = get_option('b_sanitize') == 'none' ? ['-O3'] : rolled
kernels = []
foreach tier, flags : cpu_tiers
  kernels += static_library(
    'cpu-' + tier, kernel_sources,
    c_args: [flags, kernel_args, effort, '-DTIER=' + tier],
    dependencies: backend_dep,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach

backends += {
  'cpu': static_library(
    'cpu',
    'adapters.c', 'attention.c', 'backend.c', 'experts.c', 'pool.c', 'products.c', 'program.c',
    'rowwise.c', 'tiers.c', 'topology.c', 'weights.c', 'workers.c',
    c_args: '-O3',
    link_whole: kernels,
    dependencies: backend_dep,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
}
