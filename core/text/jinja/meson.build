core_sources += files(
  'access.c', 'call.c', 'eval.c', 'execute.c', 'filters.c', 'format.c', 'globals.c', 'import.c',
  'lexer.c', 'list_filters.c', 'methods.c', 'operators.c', 'parse_expression.c', 'parse_statement.c',
  'predicates.c', 'print.c', 'run.c', 'store.c', 'string_methods.c', 'text.c', 'value.c',
)
