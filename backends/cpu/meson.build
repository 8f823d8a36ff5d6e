tiers = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = avx2 + ['-DTIER_AVX512', '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vnni']
  tiers += {
    'avx2': avx2 + ['-DTIER_AVX2'],
    'avx512': avx512,
  }
endif

# The kernels rely on inlining and unrolling, so they are optimised whatever the build type.
kernel_sources = files(
  'kernels/attention.c', 'kernels/code_tiles.c', 'kernels/float_tiles.c', 'kernels/pack.c',
  'kernels/product.c', 'kernels/rows.c', 'kernels/tier.c',
)
kernels = []
foreach tier, flags : tiers
  kernels += static_library(
    'cpu-' + tier, kernel_sources,
    c_args: flags + ['-DTIER=' + tier, '-O3', '-fno-math-errno', '-fno-strict-aliasing'],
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
