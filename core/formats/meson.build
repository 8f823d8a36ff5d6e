core_sources += files('checkpoint.c', 'safetensors.c')
core_sources += files('gguf.c')
core_sources += files('pickle.c', 'torch.c', 'torch_zip.c')
