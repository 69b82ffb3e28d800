/* The executor's plain functions, and putting them and its types in the module. */
#include "executor/setup.h"

#include "executor/job.h"
#include "executor/job_new.h"
#include "executor/parking.h"
#include "executor/pool.h"
#include "executor/seats.h"
#include "executor/stream.h"

static PyObject *any_instance(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *leaves;
    PyTypeObject *wanted, *last = NULL;
    if (!PyArg_ParseTuple(args, "O!O!:any_instance", &PyList_Type, &leaves, &PyType_Type, &wanted)) {
        return NULL;
    }
    bool found = false;
    Py_BEGIN_CRITICAL_SECTION(leaves);
    for (Py_ssize_t i = 0; !found && i < PyList_GET_SIZE(leaves); i++) {
        PyTypeObject *type = Py_TYPE(PyList_GET_ITEM(leaves, i));
        found = type != last && PyType_IsSubtype(type, wanted);
        last = type;
    }
    Py_END_CRITICAL_SECTION();
    return PyBool_FromLong(found);
}

static PyObject *reraise(PyObject *Py_UNUSED(module), PyObject *error)
{
    if (!PyExceptionInstance_Check(error)) {
        return PyErr_Format(PyExc_TypeError, "expected an exception, not %.100s", Py_TYPE(error)->tp_name);
    }
    PyErr_SetRaisedException(Py_NewRef(error));
    return NULL;
}

static PyObject *job_stopped(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    ft_job *job = ft_current_job();
    return PyBool_FromLong(job && !ft_job_inherited(job) && (ft_job_stopped(job) || ft_job_expired(job)));
}

static PyObject *current_job(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    ft_job *job = ft_current_job();
    return Py_NewRef(job ? (PyObject *)job : Py_None);
}

/* os.sched_getaffinity makes a set of them, which is a large part of a small map's time. */
static PyObject *count_affinity(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
#ifdef __linux__
    cpu_set_t cpus;
    return PyLong_FromLong(sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0);
#else
    return PyLong_FromLong(0);
#endif
}

static PyMethodDef functions[] = {
    {"count_affinity", count_affinity, METH_NOARGS, "How many CPUs this thread may run on, or 0 if that is not known."},
    {"current_job", current_job, METH_NOARGS, "The job whose leaf is calling, or None."},
    {"job_stopped", job_stopped, METH_NOARGS, "Whether the job whose leaf this thread runs has been stopped."},
    {"any_instance", any_instance, METH_VARARGS, "Whether a list has an item whose type derives from a class."},
    {"reraise", reraise, METH_O, "Raise an exception without replacing its __context__, as `raise` would."},
    {0},
};

int ft_job_setup(PyObject *module)
{
    if (ft_parking_setup() < 0 || ft_job_options_setup() < 0 || !(ft_pool_type = ft_add_type(module, &ft_pool_spec)) ||
        !(ft_job_type = ft_add_type(module, &ft_job_spec)) || !ft_add_type(module, &ft_stream_spec) ||
        !(ft_unfinished = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type))) {
        return -1;
    }
    ft_job_type->tp_vectorcall = ft_job_new; /* there is no slot for this before 3.14 */
    bool failed = PyModule_AddObjectRef(module, "UNFINISHED", ft_unfinished) < 0 ||
                  PyModule_AddIntConstant(module, "TIMED_OUT", FT_TIMED_OUT) < 0 ||
                  PyModule_AddIntConstant(module, "CANCELLED", FT_CANCELLED) < 0 ||
                  PyModule_AddFunctions(module, functions) < 0;
    return failed ? -1 : 0;
}
