core_sources += files('architectures.c', 'config.c', 'defaults.c', 'plan.c', 'rope.c')
# These link once core/loader and core/cache exist:
# core_sources += files('describe.c', 'import.c', 'model.c')
