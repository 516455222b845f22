## Splits a work-group into teams, each of which computes one result.
##
## Scalars
##   team     the work-items in a team: a power of two that divides the group's size
##
## The members join their values by a tree in local memory:
##
##     member    0   1   2   3
##               0+2 1+3
##               0+1+2+3

## Declares `item`, the team's number in the launch, and `member`, the work-item's in the team.
## If `adjacent`, neighbouring work-items are in one team; otherwise they are in neighbouring teams.
## Choose the one in which they read neighbouring memory.
<%def name="locate(adjacent)">
const int teams = ${group} / team, spacing = ${"1" if adjacent else "teams"};
const int member = lane / spacing % team;
const int item = task * teams + ${"lane / team" if adjacent else "lane % teams"};
</%def>

## Combines the members' values of `variable` with `fold`, and gives each member the result. It uses
## the __local array `shared` and has barriers, so every work-item of the group must reach it.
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

## Combines the lanes of the vector `name` with `fold`, into a new scalar variable `result`.
<%def name="fold_lanes(scalar, result, name, width, fold)">
${scalar} ${result} = ${name}${".s0" if width > 1 else ""};
% for i in range(1, width):
${result} = ${fold(result, f"{name}.s{i}")};
% endfor
</%def>
