/* freetree._native: puts the module together. */
#include "api/direct.h"
#include "api/export.h"
#include "api/functions.h"
#include "api/iterator.h"
#include "api/lazy_paths.h"
#include "api/methods.h"
#include "arrays/allocator.h"
#include "arrays/blocks.h"
#include "arrays/join.h"
#include "arrays/sharing.h"
#include "cache/store.h"
#include "executor/setup.h"
#include "fusion/kernels.h"
#include "fusion/layouts.h"
#include "fusion/signatures.h"
#include "model/keys.h"
#include "runtime/fast_paths.h"

static PyObject *fast_paths(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return ft_fast_paths_report();
}

static PyMethodDef own_functions[] = {{"fast_paths", fast_paths, METH_NOARGS, NULL}, {0}};

static int add_constants(PyObject *module)
{
#define CONSTANT(name)                                                                                                 \
    {                                                                                                                  \
        #name, FT_##name                                                                                               \
    }
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        CONSTANT(LEAF),
        CONSTANT(NONE),
        CONSTANT(TUPLE),
        CONSTANT(LIST),
        CONSTANT(DEQUE),
        CONSTANT(DICT),
        CONSTANT(ORDERED_DICT),
        CONSTANT(DEFAULT_DICT),
        CONSTANT(FROZEN_DICT),
        CONSTANT(NAMEDTUPLE),
        CONSTANT(DATACLASS),
        CONSTANT(CUSTOM),
        CONSTANT(ORDER_SORTED),
        CONSTANT(ORDER_INSERTION),
        CONSTANT(ORDER_SORTED_ALWAYS),
        CONSTANT(CACHE_BYTES),
        CONSTANT(PLAIN),
        CONSTANT(WITH_PATH),
        CONSTANT(IS_LEAF_TAKES_PATH),
        CONSTANT(STRICT),
        CONSTANT(KEYS_ONLY),
        CONSTANT(LAZY_PATHS),
        CONSTANT(KEEP_HOLES),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Why the module cannot be loaded here, or NULL. */
static const char *find_objection(void)
{
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        return "freetree does not support subinterpreters; use threads";
    }
    if (FT_FREE_THREADED && Py_Version >= 0x030E0000 && Py_Version < 0x030E0200) {
        return "freetree does not support free-threaded Python 3.14.0 or 3.14.1, where reading an OrderedDict that "
               "another thread changes can crash; use 3.14.2 or later";
    }
    if (ft.iterator_type) { /* a second copy of the package would register where no call looks */
        return "freetree cannot be loaded twice in one process; do not reload its modules or remove them from "
               "sys.modules";
    }
    return NULL;
}

static int execute(PyObject *module)
{
    const char *objection = find_objection();
    if (objection) {
        PyErr_SetString(PyExc_ImportError, objection);
        return -1;
    }
    bool failed = ft_state_setup() < 0 || ft_fast_paths_setup() < 0 ||
                  PyModule_AddFunctions(module, own_functions) < 0 || add_constants(module) < 0 ||
                  ft_keys_setup(module) < 0 || ft_key_order_setup(module) < 0 || ft_registration_setup(module) < 0 ||
                  ft_registry_setup(module) < 0 || ft_treedef_setup(module, ft_treedef_methods) < 0 ||
                  ft_store_setup(module) < 0 || ft_iterator_setup(module) < 0 || ft_lazy_paths_setup(module) < 0 ||
                  ft_direct_setup(module) < 0 || ft_export_setup(module) < 0 || ft_job_setup(module) < 0 ||
                  ft_allocator_setup() < 0 || PyModule_AddFunctions(module, ft_join_functions) < 0 ||
                  PyModule_AddFunctions(module, ft_block_functions) < 0 ||
                  PyModule_AddFunctions(module, ft_sharing_functions) < 0 || ft_kernels_setup(module) < 0 ||
                  PyModule_AddFunctions(module, ft_layout_functions) < 0 ||
                  PyModule_AddFunctions(module, ft_signature_functions) < 0;
    return failed ? -1 : 0;
}

/* In two phases, because from 3.13 on a single one runs in the main interpreter, whichever asked for it. */
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef_Slot slots[] = {
        {Py_mod_exec, execute},
#ifdef Py_mod_gil
        {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "freetree._native", .m_methods = ft_functions,
                                     .m_slots = slots};
    return PyModuleDef_Init(&definition);
}
