#include "executor/queue.h"

#include "executor/parking.h"

bool ft_job_has_leaves(ft_job *job)
{
    if (ft_job_stopped(job)) {
        return false;
    }
    if (job->feed) {
        return !job->feed->shut && ft_window_unclaimed(job->feed->window);
    }
    return (job->stages && !ft_stages_empty(job->stages)) ||
           !(job->budget ? ft_budget_empty(job->budget) : ft_ranges_empty(job->ranges));
}

bool ft_job_has_released(ft_job *job, uint32_t *index)
{
    return job->stages && ft_stages_peek(job->stages, index) && (!job->budget || ft_budget_fits(job->budget, *index));
}

/* Results that turn out heavier than expected put the load over the limit. Items then run one at a time. */
bool ft_feed_within_budget(ft_feed *feed)
{
    return !feed->weigh || feed->load <= feed->limit ||
           ft_window_in_flight(feed->window) == ft_window_unclaimed(feed->window);
}

bool ft_job_within_allowance(ft_job *job)
{
    ft_window *window = job->feed->window;
    uint32_t allowance = job->feed->allowance;
    return FT_LIKELY(allowance == job->count) || ft_window_in_flight(window) < ft_window_unclaimed(window) + allowance;
}

bool ft_job_has_room(ft_job *job)
{
    if (!job->vacant || ft_job_stopped(job)) {
        return false;
    }
    if (job->feed) {
        return ft_job_has_leaves(job) && ft_job_within_allowance(job) && ft_feed_within_budget(job->feed);
    }
    uint32_t index;
    return ft_job_has_released(job, &index) ||
           (job->budget ? ft_budget_ready(job->budget) : !ft_ranges_empty(job->ranges));
}

bool ft_job_is_over(ft_job *job)
{
    /* The seal is read before the leaves, because it is set after the last one has been fed. */
    bool more_to_come = job->feed && !job->feed->sealed && !job->feed->shut && !ft_job_stopped(job);
    return !job->seated && !more_to_come && !ft_job_has_leaves(job);
}

bool ft_job_wants_help(ft_job *job)
{
    return !job->confined && ft_job_has_room(job);
}

ft_job *ft_first_to_want_help(ft_job *job)
{
    while (job && !ft_job_wants_help(job)) {
        job = job->next;
    }
    return job;
}

void ft_job_link(ft_job *job)
{
    struct ft_pool_state *state = &job->pool->state;
    job->linked = true;
    job->previous = state->last;
    job->next = NULL;
    *(state->last ? &state->last->next : &state->first) = job;
    state->last = job;
}

void ft_job_unlink(ft_job *job)
{
    struct ft_pool_state *state = &job->pool->state;
    job->linked = false;
    *(job->previous ? &job->previous->next : &state->first) = job->next;
    *(job->next ? &job->next->previous : &state->last) = job->previous;
    if (!state->first && job->pool->closed) {
        ft_wake_all(&state->watcher);
    }
}

bool ft_job_gives_way(ft_job *job)
{
    ft_lock();
    ft_job *other = ft_first_to_want_help(job->pool->state.first);
    while (other && other->seated) {
        other = ft_first_to_want_help(other->next);
    }
    bool gives_way = other && !job->pool->state.searching;
    if (gives_way) {
        ft_job_unlink(job);
        ft_job_link(job);
    }
    ft_unlock();
    return gives_way;
}
