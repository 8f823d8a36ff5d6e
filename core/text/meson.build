core_sources += files(
  'added.c', 'bpe.c', 'decode.c', 'encode.c', 'load.c', 'normalize.c', 'pairs.c', 'pattern.c',
  'presets.c', 'split.c', 'steps.c', 'stream.c', 'tokenizer.c', 'unicode.c', 'utf8.c', 'vocab.c',
  'chat.c', 'gguf.c', 'spelling.c',
  'hf/components.c', 'hf/config.c', 'hf/merges.c', 'hf/model.c', 'hf/pieces.c', 'hf/scan.c',
)
subdir('jinja')
