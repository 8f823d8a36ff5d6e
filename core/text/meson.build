core_sources += files(
  'added.c', 'bpe.c', 'decode.c', 'encode.c', 'load.c', 'normalize.c', 'pairs.c', 'pattern.c',
  'split.c', 'steps.c', 'stream.c', 'tokenizer.c', 'unicode.c', 'utf8.c', 'vocab.c',
  'hf/components.c', 'hf/config.c', 'hf/model.c', 'hf/scan.c',
)
core_sources += files('chat.c')
subdir('jinja')
