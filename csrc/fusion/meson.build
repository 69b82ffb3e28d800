sources += files('kernels.c', 'layouts.c', 'signatures.c')
