#include "core/budget.h"

#include <stdlib.h>
#include <string.h>

struct ft_budget {
    double limit, load; /* doubles count bytes exactly up to 8 PiB */
    uint32_t in_flight;
    uint32_t front, back; /* order[front..back) have not been taken */
    const double **order; /* points into `weights`, heaviest first */
    double weights[];
};

/* Equal weights keep their order. */
static int heavier_first(const void *left, const void *right)
{
    const double *a = *(const double *const *)left, *b = *(const double *const *)right;
    return *a != *b ? (*a < *b) - (*a > *b) : (a > b) - (a < b);
}

ft_budget *ft_budget_new(const double *weights, uint32_t count, double limit, const uint32_t *offered, uint32_t offers)
{
    ft_budget *budget = malloc(sizeof(ft_budget) + count * sizeof(double) + offers * sizeof(double *));
    if (!budget) {
        return NULL;
    }
    *budget = (ft_budget){.limit = limit, .back = offers, .order = (const double **)(budget->weights + count)};
    memcpy(budget->weights, weights, count * sizeof(double));
    for (uint32_t i = 0; i < offers; i++) {
        budget->order[i] = &budget->weights[offered ? offered[i] : i];
    }
    qsort(budget->order, offers, sizeof(double *), heavier_first);
    return budget;
}

void ft_budget_free(ft_budget *budget)
{
    free(budget);
}

bool ft_budget_fits(const ft_budget *budget, uint32_t index)
{
    return budget->in_flight == 0 || budget->load + budget->weights[index] <= budget->limit;
}

void ft_budget_admit(ft_budget *budget, uint32_t index)
{
    budget->load += budget->weights[index];
    budget->in_flight++;
}

static uint32_t index_at(const ft_budget *budget, uint32_t position)
{
    return (uint32_t)(budget->order[position] - budget->weights);
}

bool ft_budget_empty(const ft_budget *budget)
{
    return budget->front == budget->back;
}

bool ft_budget_ready(const ft_budget *budget)
{
    return !ft_budget_empty(budget) && ft_budget_fits(budget, index_at(budget, budget->back - 1));
}

bool ft_budget_take(ft_budget *budget, uint32_t *index)
{
    if (!ft_budget_ready(budget)) {
        return false;
    }
    bool heaviest = ft_budget_fits(budget, index_at(budget, budget->front));
    *index = index_at(budget, heaviest ? budget->front++ : --budget->back);
    ft_budget_admit(budget, *index);
    return true;
}

void ft_budget_release(ft_budget *budget, uint32_t index)
{
    /* Starting again from zero keeps fractional weights from piling up rounding errors. */
    budget->load = --budget->in_flight ? budget->load - budget->weights[index] : 0;
}
