core_sources += files('checkpoint.c', 'safetensors.c')
core_sources += files('output.c', 'pickle.c', 'torch.c', 'torch_zip.c')
core_sources += files('gguf.c', 'gguf_architectures.c', 'gguf_config.c', 'gguf_model.c')
