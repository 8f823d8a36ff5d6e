executable('ceilings', 'ceilings.c', dependencies: threads)
