/* freetree._native: puts the module together. */
#include "api/direct.h"
#include "api/functions.h"
#include "api/iterator.h"
#include "api/join.h"
#include "api/methods.h"
#include "cache/store.h"
#include "executor/job.h"
#include "model/keys.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "freetree._native", .m_size = -1,
                                 .m_methods = ft_functions};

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
        CONSTANT(LEAF),         CONSTANT(NONE),         CONSTANT(TUPLE),           CONSTANT(LIST),
        CONSTANT(DEQUE),        CONSTANT(DICT),         CONSTANT(ORDERED_DICT),    CONSTANT(DEFAULT_DICT),
        CONSTANT(FROZEN_DICT),  CONSTANT(NAMEDTUPLE),   CONSTANT(DATACLASS),       CONSTANT(CUSTOM),
        CONSTANT(WATCHED_LEAF), CONSTANT(ORDER_SORTED), CONSTANT(ORDER_INSERTION), CONSTANT(ORDER_SORTED_ALWAYS),
        CONSTANT(CACHE_BYTES),  CONSTANT(PLAIN),        CONSTANT(WITH_PATH),       CONSTANT(IS_LEAF_TAKES_PATH),
        CONSTANT(STRICT),       CONSTANT(KEYS_ONLY),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0) {
            return -1;
        }
    }
    return 0;
}

PyMODINIT_FUNC PyInit__native(void)
{
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        return PyErr_Format(PyExc_ImportError, "freetree does not support subinterpreters; use threads");
    }
    PyObject *module = PyModule_Create(&definition);
    if (module && (FT_DECLARE_GIL_UNUSED(module) < 0 || ft_state_setup() < 0 || add_constants(module) < 0 ||
                   ft_keys_setup(module) < 0 || ft_key_order_setup(module) < 0 || ft_registration_setup(module) < 0 ||
                   ft_registry_setup(module) < 0 || ft_treedef_setup(module, ft_treedef_methods) < 0 ||
                   ft_store_setup(module) < 0 || ft_iterator_setup(module) < 0 || ft_direct_setup(module) < 0 ||
                   ft_job_setup(module) < 0 || PyModule_AddFunctions(module, ft_join_functions) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
