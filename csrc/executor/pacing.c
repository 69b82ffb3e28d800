/* Quick items need a wide window, so that the consumer takes many results for one wake-up. But items can turn heavy
 * while it is wide, and by then it is full. So the workers have a limit of their own, the allowance, on the items that
 * have started and not been taken.
 *
 * Weighing costs more than a quick item does, so only a few are weighed. Time stands in for the rest, and for objects
 * that hide their size: filling memory takes time. */
#include "executor/pacing.h"

/* `ahead` doubles while that many results take under this long. The window never holds more than four times this. */
static const double SPAN = 4e-3;

/* Half of what a stream may hold: as much again can have been dropped, and wait for the thread that made it. */
static const double MOST_BYTES = 120e6;

enum { WEIGH_EVERY = 29 }; /* a prime, which few streams have as their period */

/* Whether there is a choice to make: the window may be wider than its least. */
static bool is_paced(ft_job *job)
{
    return job->feed->least < job->count;
}

static uint32_t clamp(ft_job *job, double items)
{
    return items < job->count ? Py_MAX((uint32_t)items, job->feed->least) : job->count;
}

/* How many like these trees the window may hold, or -1 with an exception. With a budget, that decides. */
static double room_for(ft_job *job, PyObject *const *trees, size_t count)
{
    PyObject *answer = job->feed->estimate ? PyObject_Vectorcall(job->feed->estimate, trees, count, NULL) : NULL;
    double bytes = answer ? PyFloat_AsDouble(answer) : 0;
    Py_XDECREF(answer);
    return PyErr_Occurred() ? -1 : MOST_BYTES / Py_MAX(bytes, 1);
}

void ft_pace_consumer(ft_job *job, ft_look_ahead *look)
{
    if (!is_paced(job)) {
        return;
    }
    double now = ft_now(), took = now - look->resized;
    if (++look->results < look->ahead && took <= 4 * SPAN) {
        return;
    }
    if (took < SPAN) {
        look->ahead = Py_MIN(2 * look->ahead, look->most);
    } else if (took > 4 * SPAN) {
        look->ahead = clamp(job, look->results * 2 * SPAN / took);
    }
    look->resized = now;
    look->results = 0;
}

int ft_pace_source(ft_job *job, ft_look_ahead *look, ft_item item)
{
    if (item.index % WEIGH_EVERY || (look->ahead == job->feed->least && look->most > look->ahead) || !is_paced(job)) {
        return 0;
    }
    double room = room_for(job, job->rows + item.slot * job->width, job->width);
    if (room < 0) {
        return -1;
    }
    look->most = clamp(job, room);
    look->ahead = Py_MIN(look->ahead, look->most);
    return 0;
}

int ft_pace_worker(ft_job *job, ft_stint *stint, PyObject *result, double now)
{
    ft_feed *feed = job->feed;
    double took = now - stint->since;
    if (stint->results++ % WEIGH_EVERY && took < SPAN / 2) {
        return 0;
    }
    /* A worker that the allowance keeps sending away has stints of one item, so the first is always weighed. */
    double results = stint->results == 1 ? 1 : stint->results - 1;
    *stint = (ft_stint){1, now};
    if (ft_window_in_flight(feed->window) <= feed->least) {
        return 0;
    }
    double room = room_for(job, &result, 1), in_time = 4 * SPAN * job->seats * results / Py_MAX(took, 1e-9);
    uint32_t allowance = clamp(job, Py_MIN(Py_MAX(room, 0), in_time));
    if (room >= 0 && allowance != feed->allowance) {
        feed->allowance = allowance;
    }
    return room < 0 ? -1 : 0;
}
