"""How a program takes a report's advice, and tells how far it got."""

fix = None  # the id of the one that this run is to take
divisor = 2  # by which it lowers a size
was_taken = False
on_step = []
truth = {}  # what a program knows of itself, for the facts


def is_advised(*fixes):
    return fix in fixes


def taken(*fixes):
    """A program asks this only where it then does as the fix says."""
    global was_taken
    was_taken |= fix in fixes
    return fix in fixes


def lowered(count, *fixes):
    return max(1, count // divisor) if count > 1 and taken(*fixes) else count


def capped(*sizes):
    """The sizes of a job's inputs, of which the first is a usual one."""
    return [min(size, sizes[0]) for size in sizes] if taken("cap-inputs") else sizes


def next_step():
    """An optimizer's step calls this by itself."""
    for listener in on_step:
        listener()


def steps(items):
    for item in items:
        yield item
        next_step()


def kept(tensor):
    """A result that the program keeps for later."""
    if taken("detach", "results-on-cpu", "data-on-cpu", "reduce-results"):
        # The same sum stands for every element, since gigabytes on the host would take long.
        return tensor.detach().sum().cpu().expand(tensor.shape)
    return tensor
