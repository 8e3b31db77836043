project('toolchain', 'c', 'cpp', 'fortran')
dependency('mpi', language: 'cpp')
executable('ring', '../c/ring.c', dependencies: dependency('mpi', language: 'c'))
executable('halo', '../bindings/halo.F90', fortran_args: '-DF90', dependencies: dependency('mpi', language: 'fortran'))
