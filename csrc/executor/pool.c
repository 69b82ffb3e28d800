/* The type Pool: worker threads, and the jobs that they may join. */
#include "executor/pool.h"

#include "executor/deadlines.h"
#include "executor/hiring.h"
#include "executor/waiting.h"
#include "executor/workers.h"

static PyObject *pool_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"workers", "launch", "shared", "owner", NULL};
    int workers, shared = false;
    PyObject *launch, *owner = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "iO|$pO:Pool", names, &workers, &launch, &shared, &owner)) {
        return NULL;
    }
    if (workers < 1) {
        return PyErr_Format(PyExc_ValueError, "workers must be at least 1, not %d", workers);
    }
    ft_pool *pool = (ft_pool *)type->tp_alloc(type, 0);
    if (!pool) {
        return NULL;
    }
    pool->workers = (uint32_t)workers;
    pool->launch = Py_NewRef(launch);
    if (shared) {
        ft_pool_share(pool);
    } else if (owner) { /* not a finalizer in Python, which would swallow a Ctrl-C that landed in it */
        PyObject *dismiss = PyObject_GetAttrString((PyObject *)pool, "dismiss");
        if (!dismiss || !(pool->owner = PyWeakref_NewRef(owner, dismiss))) {
            Py_CLEAR(pool);
        }
        Py_XDECREF(dismiss);
    }
    return (PyObject *)pool;
}

/* A pool's references never change, so any cycle through it can be broken elsewhere: no tp_clear. */
static int pool_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((ft_pool *)self)->launch);
    Py_VISIT(((ft_pool *)self)->owner);
    return 0;
}

static void pool_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((ft_pool *)self)->launch);
    Py_XDECREF(((ft_pool *)self)->owner);
    ft_free_instance(self);
}

static PyObject *live(PyObject *self, void (*life)(ft_pool *, ft_seat *))
{
    /* On the heap, because shutdown can end the thread while its pool still lists the seat. */
    ft_seat *seat = malloc(sizeof(ft_seat));
    if (!seat) {
        return PyErr_NoMemory();
    }
    /* Shutdown may drop this thread's other references while it sleeps in the pool's list. */
    Py_INCREF(self);
    life((ft_pool *)self, seat);
    free(seat);
    Py_DECREF(self);
    Py_RETURN_NONE;
}

static PyObject *pool_serve(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return live(self, ft_pool_serve);
}

static PyObject *pool_watch(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return live(self, ft_pool_watch);
}

static PyObject *pool_dismiss(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    ft_pool_dismiss((ft_pool *)self);
    Py_RETURN_NONE;
}

static PyObject *pool_close(PyObject *self, PyObject *argument)
{
    int cancel = PyObject_IsTrue(argument);
    int waited = cancel < 0 ? -1 : ft_pool_close((ft_pool *)self, cancel);
    return waited < 0 ? NULL : PyBool_FromLong(waited);
}

static PyMethodDef methods[] = {
    {"serve", pool_serve, METH_NOARGS, "Work until idle for long. For a thread that `launch` has started."},
    {"watch", pool_watch, METH_NOARGS, "Time out queued jobs. For a thread that `launch` has started."},
    {"dismiss", pool_dismiss, METH_O, "Keep no thread for jobs to come. The argument is ignored."},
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
