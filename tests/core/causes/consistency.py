"""The ways in which a report can contradict itself, whatever its job."""

import re

from support.harness import cutrace, recorder_lines
from support.reruns import whatif

UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
SIZE = rf"(\d+(?:\.\d+)? (?:{'|'.join(UNITS)}))\b"

# How each entry under "will not help" starts, and the fixes that it speaks of.
USELESS = {
    "A smaller batch": {"smaller-batch"},
    "A smaller batch or gradient checkpointing": {"checkpointing"},
    "A still smaller batch": {"smaller-batch"},
    "A larger GPU": {"idle-gpu", "expandable-segments"},
    "Freeing other memory": {"release", "offload-model", "collect", "empty-cache"},
    "More GPUs under DistributedDataParallel": set(),
    "Stopping other processes": {"idle-gpu"},
    "expandable_segments": {"expandable-segments"},
    "empty_cache()": {"empty-cache"},
    "Allocator settings": {"expandable-segments", "whatif"},
}


def span(size):
    """The least and the most bytes that are printed so."""
    number, unit = size.split()
    error = 0.5 * 10 ** -len(number.partition(".")[2])
    return (float(number) - error) * UNITS[unit], (float(number) + error) * UNITS[unit]


def is_printed_as(size, count):
    least, most = span(size)
    return least <= count <= most


def unsupported(sentence, oom):
    """Whether the sentence's figures fail to support it."""
    capacity, need = oom["capacity_bytes"], oom["need"]
    for size, percent in re.findall(rf"{SIZE}(?: \(|, or )(\d+)% of the GPU", sentence):
        least, most = (100 * count / capacity for count in span(size))
        yield not least - 1 <= int(percent) <= most + 1
    for part, whole in re.findall(rf"{SIZE} of (?:the |its |those )?{SIZE}", sentence):
        yield span(part)[0] > span(whole)[1]
    for whole, part in re.findall(rf"{SIZE}[^.;\d]*, of which {SIZE}", sentence):
        yield span(part)[0] > span(whole)[1]
    for size in re.findall(rf"needs at least {SIZE}", sentence):
        yield not (need and is_printed_as(size, need["bytes"]))
    lacking = rf"{SIZE} more than there is room for|lacks (?:at least )?{SIZE}"
    for size in map("".join, re.findall(lacking, sentence)):
        yield not (need and need["lacks_bytes"] and is_printed_as(size, need["lacks_bytes"]))
    for size in re.findall(rf"There is room for {SIZE}, but", sentence):
        yield not (need and not need["lacks_bytes"] and is_printed_as(size, need["room_bytes"]))
    for first, second in re.findall(rf"{SIZE}[^.]*?, or {SIZE} once", sentence):
        yield span(first)[0] > span(second)[1]
    for before, after in re.findall(rf"(?:rose|grew|risen|grown) from {SIZE} to {SIZE}", sentence):
        yield span(before)[0] > span(after)[1]
    if re.search(r"(does|do) not fit", sentence) and need:
        yield not need["lacks_bytes"]


def sentences(oom, trace):
    """The text has some that the JSON gives only as numbers."""
    yield from cutrace("report", trace).stdout.partition("\nFAILED AT")[0].splitlines()
    for cause in oom["causes"]:
        yield from (cause["title"], *cause["evidence"], *cause["try"])
    yield from oom["will_not_help"]
    yield from (remark["reason"] or "" for remark in oom["ruled_out"] + oom["not_judged"])


def wrong_need(oom):
    need = oom["need"]
    if need["room_bytes"] is not None:
        if need["lacks_bytes"] != max(0, need["bytes"] - need["room_bytes"]):
            yield f"what the job lacks is not its need less the room: {need}"
        if need["room_bytes"] > oom["capacity_bytes"]:
            yield f"there is more room than the GPU has: {need}"
    if need["bytes"] < oom["allocated_bytes"] or sum(need["to_come"].values()) > need["bytes"]:
        yield f"the need is less than its parts: {need}"


def wrong_fixes(oom):
    lacks = oom["need"] and oom["need"]["lacks_bytes"] or 0
    for cause in oom["causes"]:
        if cause["try"] != [fix["text"] for fix in cause["fixes"]]:
            yield f"{cause['id']} has one list of fixes and another to try"
        for fix in cause["fixes"]:
            saves = fix["saves_bytes"]
            if saves is None and fix["is_bound"]:
                yield f"{fix['id']} is bounded by nothing"
            if saves is not None and (saves < lacks) != fix["is_too_small"]:
                yield f"{fix['id']} saves {saves} of {lacks}, and is_too_small disagrees"
    advised = {fix["id"] for cause in oom["causes"] for fix in cause["fixes"]}
    for entry in oom["will_not_help"]:
        subjects = [fixes for start, fixes in USELESS.items() if entry.startswith(start)]
        assert subjects, f"USELESS has no row for {entry!r}"
        for fix in advised.intersection(*subjects):
            yield f"{fix} is advised, and will not help: {entry}"


def wrong_lists(oom):
    lists = oom["causes"], oom["ruled_out"], oom["not_judged"]
    ids = [entry["id"] for entries in lists for entry in entries]
    for cause in {cause for cause in ids if ids.count(cause) > 1}:
        yield f"{cause} is judged twice"
    for remark in oom["ruled_out"]:
        if not remark["reason"]:
            yield f"{remark['id']} is ruled out for no reason"


def contradictions(process, folder):
    oom = process["oom"]
    (trace,) = folder.glob(f"*[!0-9]{process['pid']}.cutrace")
    for sentence in dict.fromkeys(map(str.strip, sentences(oom, trace))):
        if any(unsupported(sentence, oom)):
            yield f"the figures do not support {sentence!r}"
    if oom["need"]:
        yield from wrong_need(oom)
    yield from wrong_fixes(oom)
    yield from wrong_lists(oom)
    first = oom["causes"][0]
    if (first["id"], first["confidence"]) == ("fragmentation", "high"):
        if all(result["fits"] is False for result in whatif(trace)["results"]):
            yield "fragmentation comes first with high confidence, and no setting fits"


def unreadable(stderr):
    """Each OOM has lines of its own. Its verdict is printed twice, and counts once."""
    for said in re.split(r"^(?=cutrace: .* on pid \d)", stderr, flags=re.MULTILINE):
        if len(lines := set(recorder_lines(said))) > 7:
            yield f"there are {len(lines)} lines: {lines}"
    if not recorder_lines(stderr):
        yield "there are no lines"
    for line in set(recorder_lines(stderr)):
        if len(re.sub(r"(?<= )/\S+", "", line)) > 240:
            yield f"this line is too long: {line}"
