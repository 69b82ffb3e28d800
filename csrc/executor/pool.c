/* The type Pool: worker threads, and the jobs that they may join. */
#include "executor/scheduler.h"

static PyObject *pool_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"workers", "launch", NULL};
    int workers;
    PyObject *launch;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "iO:Pool", names, &workers, &launch)) {
        return NULL;
    }
    if (workers < 1) {
        return PyErr_Format(PyExc_ValueError, "workers must be at least 1, not %d", workers);
    }
    ft_pool *pool = (ft_pool *)type->tp_alloc(type, 0);
    if (pool) {
        pool->workers = (uint32_t)workers;
        pool->launch = Py_NewRef(launch);
    }
    return (PyObject *)pool;
}

/* A pool's references never change, so any cycle through it can be broken elsewhere: no tp_clear. */
static int pool_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((ft_pool *)self)->launch);
    return 0;
}

static void pool_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((ft_pool *)self)->launch);
    ft_free_instance(self);
}

static PyObject *pool_serve(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    /* Shutdown may drop this thread's other references while it sleeps in the pool's list. */
    Py_INCREF(self);
    ft_pool_serve((ft_pool *)self);
    Py_DECREF(self);
    Py_RETURN_NONE;
}

static PyObject *pool_close(PyObject *self, PyObject *argument)
{
    int cancel = PyObject_IsTrue(argument);
    int waited = cancel < 0 ? -1 : ft_pool_close((ft_pool *)self, cancel);
    return waited < 0 ? NULL : PyBool_FromLong(waited);
}

static PyMethodDef methods[] = {
    {"serve", pool_serve, METH_NOARGS, "Work until idle for long. Call once for each call of `launch`."},
    {"close", pool_close, METH_O,
     "Refuse new jobs, cancel the present ones if asked, and return whether it could wait for them."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Worker threads, started when a job wants them and retired when idle."},
    {Py_tp_new, pool_new},
    {Py_tp_traverse, pool_traverse},
    {Py_tp_dealloc, pool_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec ft_pool_spec = {
    .name = "freetree._native.Pool",
    .basicsize = sizeof(ft_pool),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
