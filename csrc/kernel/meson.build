sources += files('avx2.c', 'avx512.c', 'baseline.c', 'run.c')
