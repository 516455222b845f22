## A whole program that runs all the launches of a plan as the steps of one kernel, `run_steps`.
## It has one work-item, a worker, for each core.
##
## Template parameters
##   bodies          the plan's distinct Bodies
##   line_counters   how many counters fill a cache line. Only the first of each line is used.
##   pieces          in about how many pieces a worker claims its share of a step
##   turn_ticks      the longest turn while others wait for the cores
##   newcomer        the value of `waiting` that means a run which has had no turn yet
## Buffers
##   table           the steps one after another, in 64-bit slots: the body's number, the number
##                   of tasks, the fewest that a worker claims at once, the number of arguments,
##                   and then the arguments
##   counters        the pieces that are finished, the workers that have left, whether one saw
##                   the end, and the pieces claimed from each worker's share
## Scalars
##   slots           the table's length. A negative one asks for the address of `run_here`.
##   turn_address    where the Turn lies (see device/turns.py)
##
## The work goes in rounds. A round is one step, cut into pieces, or else a row of steps that are
## too small to cut, which together make one piece. A worker first claims pieces from its own share,
## whose inputs it probably wrote in the round before. Then it helps with the other shares:
##
##                   worker 0's share   worker 1's share
##     step 0       | 0 0 0 0 0 0 0 0  | 1 1 1 1 1 1 0 0 |    both wait until all are finished
##     steps 1-3    | 0                |                 |
##     step 4       | 0 0 0 0 0 0 1 1  | 1 1 1 1 1 1 1 1 |
##
## A worker waits only for pieces that another has claimed and is running. So one that starts late,
## or only after the others have ended, cannot cause a deadlock.
##
## For the same reason a worker may leave after any piece, and does when others want the cores.
## The counters then keep their values, so the next launch skips all the pieces that are finished.
<%namespace name="program" file="program.cl.mako"/>
<%include file="prelude.cl.mako"/>
% for number, code in enumerate(bodies):
${program.task_function(f"run_task{number}", code)}
% endfor

#define LINE ${line_counters}

${program.step_functions(bodies)}

static void wait_for(volatile __global int *finished, const int pieces) {
${target.wait_for_counter("finished", "pieces")}
}

typedef struct { ulong waiting, paused_at; } Turn;

static ulong now(void) {
    return ${target.clock_ticks()};
}

## A newcomer cuts a later turn down to half of the pause before it. So short runs that follow one
## another have two thirds of the time, and a long one still has a third.
static bool is_over(volatile __global Turn *turn, const ulong began) {
    ulong ticks = ${turn_ticks};
    if (turn->waiting == ${newcomer} && turn->paused_at)
        ticks = min(ticks, (began - turn->paused_at) / 2);
    return now() - began > ticks;
}

#define IS_SMALL(step) (step[1] <= step[2])

__kernel void run_steps(
    __global const ulong *table, volatile __global int *counters, const int slots,
    const ulong turn_address
) {
    if (slots < 0) {
        write_entry((__global ulong *)table);
        return;
    }
    const int worker = get_global_id(0), workers = get_global_size(0);
    volatile __global int *finished = counters, *departed = counters + LINE;
    volatile __global int *ended = departed + 1, *claims = counters + 2 * LINE;
    volatile __global Turn *turn = (volatile __global Turn *)turn_address;
    const ulong began = now();
    bool leaves = false;
    __global const ulong *const last = table + slots;
    ## The pieces of all earlier rounds. Every counter goes on from there, and so only grows.
    int before = 0;
    for (__global const ulong *round = table, *end; round < last && !leaves; round = end) {
        end = NEXT(round);
        if (!TASKS(round)) continue;
        int grain = INT_MAX;
        if (IS_SMALL(round))
            while (end < last && IS_SMALL(end)) end = NEXT(end);
        else
            grain = max(TASKS(round) / (workers * ${pieces}), (int)round[2]);
        const int pieces = (TASKS(round) - 1) / grain + 1;

        int done = 0;
        for (int helped = 0; helped < workers; helped++) {
            const int owner = (worker + helped) % workers;
            const int first = (pieces * owner + workers - 1) / workers;
            const int share = (pieces * (owner + 1) + workers - 1) / workers - first;
            volatile __global int *claimed = claims + owner * LINE;
            while (share && !leaves) {
                const int seen = *claimed, at = max(seen - before, 0);
                if (at >= share) break;
                if (atomic_cmpxchg(claimed, seen, before + at + 1) != seen) continue;
                const int task = (first + at) * grain;
                for (__global const ulong *step = round; step < end; step = NEXT(step))
                    run_step(step, task, task + min(grain, TASKS(step) - task));
                done++;
                leaves = turn->waiting && (*departed || is_over(turn, began));
            }
        }
        if (done) atomic_add(finished, done);
        if (!leaves) wait_for(finished, before += pieces);
    }
    if (!leaves) *ended = 1;
    if (atomic_inc(departed) < workers - 1) return;
    ## The last worker to leave prepares the counters for the rest of this run, or for the next.
    turn->paused_at = *ended ? 0 : now() | 1;
    if (*ended)
        for (int line = 0; line < workers + 2; line++) counters[line * LINE] = 0;
    *departed = *ended = 0;
}
