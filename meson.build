project(
    'freetree',
    'c',
    meson_version: '>=1.3',
    default_options: ['c_std=gnu11', 'warning_level=2', 'b_lto=true'],
)

# Calls into the interpreter are most of the hot paths, so skip the stub before each.
add_project_arguments(meson.get_compiler('c').get_supported_arguments('-fno-plt'), language: 'c')

# Intel's cores from Skylake to Cascade Lake decode a jump afresh each time if it touches a 32-byte boundary.
if host_machine.cpu_family() == 'x86_64'
    padding = meson.get_compiler('c').get_supported_arguments('-Wa,-mbranches-within-32B-boundaries')
    add_project_arguments(padding, language: 'c')
    add_project_link_arguments(padding, language: 'c')
endif

# GCC for Windows does not align the stack for AVX, so there the engine's wider loops need an assembler that does without.
if host_machine.system() == 'windows' and meson.get_compiler('c').has_argument('-Wa,-muse-unaligned-vector-move')
    add_project_arguments('-Wa,-muse-unaligned-vector-move', '-DFT_UNALIGNED_MOVES', language: 'c')
    add_project_link_arguments('-Wa,-muse-unaligned-vector-move', language: 'c')
endif

python = import('python').find_installation(pure: false)
threads = dependency('threads')
maths = meson.get_compiler('c').find_library('m', required: false)
headers = include_directories('csrc')

sources = []
foreach floor : ['core', 'kernel', 'runtime', 'arrays', 'fusion', 'model', 'cache', 'walk', 'executor', 'api']
    subdir('csrc' / floor)
endforeach

python.extension_module(
    '_native',
    sources,
    include_directories: headers,
    dependencies: [threads, maths],
    install: true,
    subdir: 'freetree',
)

# The core has no globals, so each extension can carry its own copy of the code.
ffi_source = custom_target(
    input: ['csrc/ffi/declarations.h', 'csrc/ffi/prelude.h'],
    output: '_ffi.c',
    command: [find_program('cffi-gen-src'), 'read-sources', 'freetree._ffi', '@INPUT0@', '@INPUT1@', '@OUTPUT@'],
)

python.extension_module(
    '_ffi',
    [ffi_source, 'csrc/core/table.c'],
    include_directories: headers,
    dependencies: threads,
    install: true,
    subdir: 'freetree',
)

install_subdir('src/freetree', install_dir: python.get_install_dir(), exclude_directories: '__pycache__')
