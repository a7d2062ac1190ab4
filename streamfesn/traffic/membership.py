"""Which groups a cell or a group lies in, by name."""

from collections import defaultdict

from streamfesn.traffic.plan import Plan


def memberships(plan: Plan) -> dict[str, list[str]]:
    """The groups of each name, the largest first. A group lies in itself, and in any with all its cells."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for group in sorted(plan.groups, key=lambda group: (-len(plan.groups[group]), group)):
        for cell in dict.fromkeys(plan.groups[group]):
            found[cell].append(group)
    for group, cells in plan.groups.items():
        around = found[cells[0]] if cells else [group]
        found[group] = [other for other in around if all(other in found[cell] for cell in cells)]
    return dict(found)
