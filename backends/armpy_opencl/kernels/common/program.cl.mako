## Wraps one launch's rendered template in a whole program, whose kernel is `run_tasks`.
##
## Template parameters
##   launched     the Body: its helpers, its statements and its arguments
##   group        the work-group size of a cooperative launch, or None
##
## In an ordinary launch a task is one work-item, and the statements get a function of their own,
## which is compiled for the target. In a cooperative launch a task is a work-group, and the
## statements stand in the kernel itself, the only place where OpenCL allows `__local` arrays.
## A launch has a second axis only where its first would be too wide for the driver.
<%def name="task_function(name, code)">
${code.helpers}
${target.function(inlined=False)} void ${name}(const int task${declared(code)}) {
${code.statements}
}
</%def>
<%def name="declared(code)">${"".join(f", {kind} {name}" for kind, name in code.arguments)}</%def>
## For a target that runs on the host: functions that take their work from a table of steps, which
## single_launch.cl.mako lays out. The task function of body number n is `run_task<n>`.
## The host calls `run_here` itself (execute/direct_call.py). `write_entry` gives its address,
## if the target and the driver allow for that.
<%def name="step_functions(bodies)">
#define TASKS(step) ((int)step[1])
#define NEXT(step) (step + 4 + step[3])

static void run_step(__global const ulong *step, int task, const int end) {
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

<%
    walk = "for (; step < last; step = NEXT(step)) run_step(step, 0, TASKS(step));"
    statements = target.with_default_rounding(walk)
%>\
#if defined(KEEPS_FUNCTIONS) && ${int(bool(statements))}
__attribute__((noinline)) void run_here(__global const ulong *step, __global const ulong *last) {
${statements or ""}
}
## OpenCL C cannot take a function's address, so this declares the same symbol as data.
extern __constant char run_here_code __asm__("run_here");

static void write_entry(__global ulong *answer) {
    ## PoCL drops a function that no kernel calls. The compiler cannot see that this call is idle.
    __global ulong *same = answer;
    __asm__("" : "+r"(same));
    run_here(answer, same);
    *answer = (ulong)&run_here_code;
}
#else
static void write_entry(__global ulong *answer) {}
#endif
</%def>
<%include file="prelude.cl.mako"/>
% if group:
${launched.helpers}
__kernel __attribute__((reqd_work_group_size(${group}, 1, 1)))
void run_tasks(const int task_count${declared(launched)}) {
const int task = (int)(get_group_id(1) * get_num_groups(0) + get_group_id(0));
const int lane = (int)get_local_id(0);
if (task >= task_count) return;
${launched.statements}
}
% else:
${task_function("run_task0", launched)}
% if target.runs_on_host:
${step_functions([launched])}
% endif

__kernel void run_tasks(const int task_count${declared(launched)}) {
% if target.runs_on_host:
    if (task_count < 0) {
        write_entry((__global ulong *)${launched.arguments[0][1]});
        return;
    }
% endif
    const size_t task = get_global_id(1) * get_global_size(0) + get_global_id(0);
    if (task < (size_t)task_count)
        run_task0((int)task${"".join(f", {name}" for _, name in launched.arguments)});
}
% endif
