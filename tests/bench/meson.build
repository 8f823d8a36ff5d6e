executable('ceilings', 'ceilings.c', dependencies: threads)
executable('interfaces', 'interfaces.c', dependencies: omni_dep)
