/* Where each thread is, and so who waits for whom.
 *
 * Greenlets share their thread's seats, and leave them in any order. That suits every question about waiting, because
 * a wait here stops them all. */
#include "executor/seats.h"

#include "executor/parking.h"

static _Thread_local ft_seat *innermost;

void ft_seat_take(ft_seat *seat, ft_pool *pool, ft_job *job)
{
    *seat = (ft_seat){.pool = pool, .job = job, .outer = innermost, .next = pool->state.seats};
    if (seat->outer) {
        seat->outer->inner = seat;
    }
    if (seat->next) {
        seat->next->previous = seat;
    }
    innermost = pool->state.seats = seat;
}

/* `generation` is that in which the seat was taken. After a fork, its pool has forgotten it. */
void ft_seat_leave(ft_seat *seat, unsigned generation)
{
    *(seat->inner ? &seat->inner->outer : &innermost) = seat->outer;
    if (seat->outer) {
        seat->outer->inner = seat->inner;
    }
    if (generation != ft_generation) {
        return;
    }
    struct ft_pool_state *state = &seat->pool->state;
    *(seat->previous ? &seat->previous->next : &state->seats) = seat->next;
    if (seat->next) {
        seat->next->previous = seat->previous;
    }
    if (!state->seats) {
        ft_wake_all(&state->closers);
    }
}

bool ft_note_wait(ft_pool *pool, ft_job *job)
{
    if (innermost) {
        innermost->awaited_pool = pool;
        innermost->awaited_job = job;
    }
    return innermost != NULL;
}

bool ft_is_inside(const void *pool_or_job)
{
    ft_seat *at = innermost;
    while (at && at->pool != pool_or_job && at->job != pool_or_job) {
        at = at->outer;
    }
    return at != NULL;
}

/* Only its own caller waits for a confined map. */
bool ft_is_needed(void)
{
    ft_seat *at = innermost;
    while (at && at->job && at->job->confined && !at->job->finished && !at->job->feed) {
        at = at->outer;
    }
    return at != NULL;
}

/* Each greenlet has its own current context, and each seat's leaves run in a context of their own. */
ft_job *ft_current_job(void)
{
    PyObject *variables = PyThreadState_Get()->context;
    ft_seat *at = variables ? innermost : NULL;
    while (at && at->variables != variables) {
        at = at->outer;
    }
    return at ? at->job : NULL;
}

static uint64_t searches; /* guarded by the lock */

static void search_later(ft_seat **pending, ft_seat *seat)
{
    if (seat->searched != searches) {
        seat->searched = searches;
        seat->next_to_search = *pending;
        *pending = seat;
    }
}

static void search_all_later(ft_seat **pending, ft_pool *pool, ft_job *job)
{
    for (ft_seat *seat = pool->state.seats; seat; seat = seat->next) {
        if (!job || seat->job == job) {
            search_later(pending, seat);
        }
    }
}

/* A job or a pool waits for its seats. A seat waits for the job in which its thread has sat down since, or for what
 * its thread sleeps for. A circle that passes through a close is left to the closer, which can break it quietly. */
bool ft_waits_for_us(ft_pool *pool, ft_job *job)
{
    ft_seat *pending = NULL;
    if (innermost) {
        searches++;
        search_all_later(&pending, pool, job);
    }
    while (pending && pending != innermost) {
        ft_seat *seat = pending;
        pending = seat->next_to_search;
        if (seat->inner) {
            search_all_later(&pending, seat->inner->pool, seat->inner->job);
        } else if (seat->awaited_job || (seat->awaited_pool && !job)) {
            search_all_later(&pending, seat->awaited_pool, seat->awaited_job);
        }
    }
    return pending != NULL;
}
