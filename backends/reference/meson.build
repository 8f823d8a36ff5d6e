backends += {
  'reference': static_library(
    'reference', 'backend.c', 'decode.c', 'ops.c',
    dependencies: backend_dep,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
}
