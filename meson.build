project(
    'freetree',
    'c',
    meson_version: '>=1.3',
    default_options: ['c_std=gnu11', 'warning_level=2', 'b_lto=true'],
)

# Calls into the interpreter are most of the hot paths, so skip the stub before each.
add_project_arguments(meson.get_compiler('c').get_supported_arguments('-fno-plt'), language: 'c')

python = import('python').find_installation(pure: false)
threads = dependency('threads')
headers = include_directories('csrc')

core = files(
    'csrc/core/budget.c',
    'csrc/core/ranges.c',
    'csrc/core/table.c',
)

native = files(
    'csrc/native/ancestors.c',
    'csrc/native/build.c',
    'csrc/native/dicts.c',
    'csrc/native/direct.c',
    'csrc/native/entries.c',
    'csrc/native/executor/job.c',
    'csrc/native/executor/leaves.c',
    'csrc/native/executor/parking.c',
    'csrc/native/executor/pool.c',
    'csrc/native/executor/scheduler.c',
    'csrc/native/functions.c',
    'csrc/native/iterator.c',
    'csrc/native/keys.c',
    'csrc/native/lane.c',
    'csrc/native/layout.c',
    'csrc/native/match.c',
    'csrc/native/methods.c',
    'csrc/native/module.c',
    'csrc/native/paths.c',
    'csrc/native/read.c',
    'csrc/native/records.c',
    'csrc/native/registration.c',
    'csrc/native/registry.c',
    'csrc/native/sort.c',
    'csrc/native/state.c',
    'csrc/native/store.c',
    'csrc/native/treedef.c',
    'csrc/native/vector.c',
    'csrc/native/walk.c',
)

python.extension_module(
    '_native',
    core + native,
    include_directories: headers,
    dependencies: threads,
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
