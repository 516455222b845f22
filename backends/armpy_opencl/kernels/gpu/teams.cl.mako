## A work-group splits into teams, each of which makes one result. The scalar `team` is their
## size, a power of two that divides the group's.

## Declares `item`, the team's number in the launch, and `member`, the work-item's in the team.
## Members are neighbours if `adjacent`, and otherwise teams are: neighbours should read neighbours.
<%def name="locate(adjacent)">
const int teams = ${group} / team, spacing = ${"1" if adjacent else "teams"};
const int member = lane / spacing % team;
const int item = task * teams + ${"lane / team" if adjacent else "lane % teams"};
</%def>

## Gives every member the fold of their `variable`s, through the __local array `shared`.
## Every work-item of the group must get here.
<%def name="combine(variable, fold)">
shared[lane] = ${variable};
barrier(CLK_LOCAL_MEM_FENCE);
for (int reach = team >> 1; reach > 0; reach >>= 1) {
    if (member < reach)
        shared[lane] = ${fold("shared[lane]", "shared[lane + reach * spacing]")};
    barrier(CLK_LOCAL_MEM_FENCE);
}
${variable} = shared[lane - member * spacing];
barrier(CLK_LOCAL_MEM_FENCE);
</%def>

## The fold of the lanes of the vector `name`, as a new scalar variable `result`.
<%def name="fold_lanes(scalar, result, name, width, fold)">
${scalar} ${result} = ${name}${".s0" if width > 1 else ""};
% for i in range(1, width):
${result} = ${fold(result, f"{name}.s{i}")};
% endfor
</%def>
