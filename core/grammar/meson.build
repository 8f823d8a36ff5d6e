core_sources += files(
  'automaton.c', 'chars.c', 'constraint.c', 'counts.c', 'derive.c', 'expr.c', 'gbnf.c', 'lexicon.c', 'masks.c',
  'regex.c', 'schema.c', 'schema_apart.c', 'schema_containers.c', 'schema_gather.c',
  'schema_scalars.c',
)
