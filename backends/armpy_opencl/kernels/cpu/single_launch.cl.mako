## A whole program that runs all the launches of a plan as the steps of one kernel, `run_steps`.
## It has one work-item, a worker, for each core.
##
## Template parameters
##   bodies          the plan's distinct Bodies
##   line_counters   how many counters fill a cache line. Only the first of each line is used.
##   pieces          in about how many pieces a worker claims its share of a step
## Buffers
##   table           the steps one after another, in 64-bit slots: the body's number, the number
##                   of tasks, the fewest that a worker claims at once, the number of arguments,
##                   and then the arguments
##   counters        for each step, the tasks claimed from each worker's share and the tasks that
##                   are finished; after the last step, the workers that have left
## Scalars
##   steps           the number of steps
##
## A worker first claims tasks from its own share, whose inputs it probably wrote in the step
## before. Then it helps with the other shares:
##
##                worker 0's share   worker 1's share
##     step 0    | 0 0 0 0 0 0 0 0  | 1 1 1 1 1 1 0 0 |    both wait until all are finished
##     step 1    | 0 0 0 0 0 0 1 1  | 1 1 1 1 1 1 1 1 |
##
## A worker waits only for tasks that another has claimed and is running. So one that starts late,
## or only after the others have ended, cannot cause a deadlock.
<%namespace name="program" file="program.cl.mako"/>
<%include file="prelude.cl.mako"/>
% for number, code in enumerate(bodies):
${program.task_function(f"run_task{number}", code)}
% endfor

#define LINE ${line_counters}

static void run_tasks(__global const ulong *step, int task, const int end) {
    __global const ulong *slots = step + 4;
    switch (step[0]) {
% for number, code in enumerate(bodies):
    case ${number}:
        for (; task < end; task++)
            run_task${number}(task${"".join(
                f", ({kind})slots[{i}]" if kind.endswith("*")
                else f", *(__global {kind} *)(slots + {i})"
                for i, (kind, _) in enumerate(code.arguments))});
        break;
% endfor
    }
}

static void wait_for(volatile __global int *finished, const int tasks) {
${target.wait_for_counter("finished", "tasks")}
}

__kernel void run_steps(
    __global const ulong *table, volatile __global int *counters, const int steps
) {
    const int worker = get_global_id(0), workers = get_global_size(0);
    volatile __global int *claims = counters;
    for (int left = steps; left; left--, table += 4 + table[3], claims += (workers + 1) * LINE) {
        volatile __global int *finished = claims + workers * LINE;
        const int tasks = table[1], grain = max(tasks / (workers * ${pieces}), (int)table[2]);
        int done = 0;
        for (int turn = 0; turn < workers; turn++) {
            const int owner = (worker + turn) % workers;
            const int first = ((long)tasks * owner + workers - 1) / workers;
            const int share = ((long)tasks * (owner + 1) + workers - 1) / workers - first;
            volatile __global int *claimed = claims + owner * LINE;
            for (int at; *claimed < share && (at = atomic_add(claimed, grain)) < share; ) {
                const int count = min(grain, share - at);
                run_tasks(table, first + at, first + at + count);
                done += count;
            }
        }
        if (done) atomic_add(finished, done);
        wait_for(finished, tasks);
    }
    ## The last worker to leave clears the counters for the next run.
    if (atomic_inc(claims) == workers - 1)
        for (; claims >= counters; claims -= LINE) *claims = 0;
}
