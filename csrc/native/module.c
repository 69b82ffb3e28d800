/* freetree._native: the module and its functions. */
#include "native/platform.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "freetree._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) {
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
    }
#endif
    return module;
}
