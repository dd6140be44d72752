/* Doctor's table: whether each layer will be recorded, and if not, why and how to fix it. */
#include "core/pytorch/release.h"
#include "tools/doctor/doctor.h"

#include "core/labels/holder.h"
enum { REASON_COLUMN = 17, CUDA_OUT_OF_MEMORY = 2, CUDA_NO_DEVICE = 100 };

#define verdict(out, word, fix, ...) \
    (text_add(out, "%-9s\t", word), doctor_add_finding(out, REASON_COLUMN, fix, __VA_ARGS__))
#define yes(out, ...) verdict(out, "yes", NULL, __VA_ARGS__)
#define no(out, fix, ...) verdict(out, "no", fix, __VA_ARGS__)
#define unknown(out, fix, ...) verdict(out, "unknown", fix, __VA_ARGS__)

#define NEEDS_A_GPU "It can be tried only where a GPU works."
#define NAME_YOUR_PYTHON "name the interpreter that your job uses: cutrace doctor PYTHON"
#define PRELOAD_FAILED \
    "check that the program is dynamically linked, and that no wrapper clears LD_PRELOAD"

static const char *fact_or(const struct probe *probe, const char *key, const char *otherwise)
{
    return probe_fact(probe, key) ? probe_fact(probe, key) : otherwise;
}

/* Why a probe stopped short, or NULL. */
static const char *problem_of(const struct probe *probe)
{
    return fact_or(probe, "problem", probe->failure);
}

static bool can_allocate(const struct probes *probes)
{
    return probe_fact(&probes->driver, "allocated");
}

static void judge_driver(struct text *out, const struct probes *probes)
{
    const struct probe *probe = &probes->driver;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int error = atoi(fact_or(probe, "error", "0"));
    if (probe_fact(probe, "no-driver"))
        no(out, "install the NVIDIA driver, or start the container with its GPUs (--gpus all)",
           "There is no CUDA driver: %s", probe_fact(probe, "no-driver"));
    else if (error == CUDA_NO_DEVICE && visible)
        no(out, "unset CUDA_VISIBLE_DEVICES, or set it to a GPU that nvidia-smi -L lists",
           "No GPU is visible with CUDA_VISIBLE_DEVICES=\"%s\".", visible);
    else if (error == CUDA_NO_DEVICE)
        no(out, "run this on a node with a GPU, inside the job's allocation", "No GPU is visible.");
    else if (error == CUDA_OUT_OF_MEMORY)
        unknown(out, "choose a GPU with free memory in CUDA_VISIBLE_DEVICES",
                "The GPU is too full to try: %s.", problem_of(probe));
    else if (!can_allocate(probes))
        no(out, "see whether nvidia-smi works; after a driver update, reboot",
           "The driver does not work: %s%s.", error ? "" : "its probe ", problem_of(probe));
    else if (!probe->coverage.saw_driver)
        no(out, "check that TMPDIR has room, and that libcutrace.so was built for this system",
           "An allocation succeeded, but left no trace.");
    else if (probes->torch.coverage.saw_tensors && !probes->torch.coverage.saw_driver)
        verdict(out, "partly", NULL, "PyTorch's own calls went unseen: no fragmentation figures.");
    else
        yes(out, "Memory that any library takes from the GPU.");
}

/* Gives the verdict if there is no Python to ask. */
static bool lacks_python(struct text *out, const struct probes *probes)
{
    const struct probe *probe = &probes->python;
    if (!probes->interpreter)
        no(out, NAME_YOUR_PYTHON, "There is no python3 or python on PATH.");
    else if (!probe_fact(probe, "version"))
        unknown(out, "name a working Python 3: cutrace doctor PYTHON", "%s %s", probes->interpreter,
                problem_of(probe) ? problem_of(probe) : "did not answer");
    else
        return false;
    return true;
}

static bool torch_is_before(const struct probe *torch, unsigned release)
{
    unsigned found = release_parse(probe_fact(torch, "version"));
    return found != RELEASE_UNKNOWN && found < release;
}

static void explain_unseen_tensors(struct text *out, const struct probe *torch)
{
    const char *version = fact_or(torch, "version", "?");
    if (strcmp(fact_or(torch, "backend", ""), "cudaMallocAsync") == 0)
        no(out, "take backend:cudaMallocAsync out of PYTORCH_CUDA_ALLOC_CONF or PYTORCH_ALLOC_CONF",
           "With backend:cudaMallocAsync tensors are in the driver layer, with no fragmentation.");
    else if (torch_is_before(torch, RELEASE(1, 10)))
        no(out, "use PyTorch 1.13 or later", "PyTorch %s is too old to report its tensors.",
           version);
    else if (cache_is_off(getenv(CACHE_OFF_VARIABLE), 0))
        no(out, "unset PYTORCH_NO_CUDA_MEMORY_CACHING",
           "With PYTORCH_NO_CUDA_MEMORY_CACHING each tensor is a driver allocation of its own.");
    else if (!torch->coverage.events)
        no(out, PRELOAD_FAILED, "PyTorch %s made a tensor, but left no trace.", version);
    else
        no(out, "use PyTorch's own allocator, and the newest cutrace",
           "PyTorch %s did not report its tensor, so only its segments are seen.", version);
}

static void judge_tensor(struct text *out, const struct probes *probes)
{
    const struct probe *torch = &probes->torch;
    const char *problem = problem_of(torch) ? problem_of(torch) : "no answer";
    if (lacks_python(out, probes))
        return;
    if (!probe_fact(&probes->python, "has-torch"))
        no(out, NAME_YOUR_PYTHON, "PyTorch is not installed for this Python.");
    else if (!probe_fact(torch, "version"))
        unknown(out, "make `import torch` work; if it is only slow, raise --timeout",
                "Importing PyTorch failed: %s", problem);
    else if (probe_fact(torch, "built-for"))
        no(out, "install a CUDA build of PyTorch", "PyTorch %s is built for %s.",
           probe_fact(torch, "version"), probe_fact(torch, "built-for"));
    else if (!can_allocate(probes))
        unknown(out, NULL, NEEDS_A_GPU);
    else if (!probe_fact(torch, "allocated"))
        no(out, "check PyTorch's settings, and that its CUDA version suits the driver",
           "PyTorch cannot make a CUDA tensor: %s", problem);
    else if (!torch->coverage.saw_tensors)
        explain_unseen_tensors(out, torch);
    else if (torch_is_before(torch, RELEASE(1, 13)))
        verdict(out, "partly", "use PyTorch 1.13 or later",
                "This PyTorch reports tensors but not its OOM, which then looks like a retry.");
    else
        yes(out, "PyTorch's tensors, and the holes between them.");
}

static void judge_native(struct text *out, const struct probes *probes)
{
    const struct coverage *coverage = &probes->driver.coverage;
    if (coverage->saw_native)
        yes(out, "C and C++ stacks, with PyTorch's operators.");
    else if (coverage_has(coverage, TROUBLE_NO_UNWINDER))
        no(out, "install libunwind8, or copy libunwind.so.8 beside libcutrace.so",
           "libunwind cannot be loaded.");
    else if (!can_allocate(probes))
        unknown(out, NULL, NEEDS_A_GPU);
    else
        no(out, NULL, "The probe's allocation has no stack.");
}

static void judge_python(struct text *out, const struct probes *probes)
{
    const struct probe *python = &probes->python, *torch = &probes->torch;
    if (lacks_python(out, probes))
        return;
    const char *version = probe_fact(python, "version");
    if (python->coverage.saw_python || torch->coverage.saw_python)
        yes(out, "Python files and lines.");
    else if (python->coverage.events || torch->coverage.events)
        no(out, "use a final release of CPython 3.7 to 3.15, built without Py_TRACE_REFS",
           "The stacks of this build of %s cannot be read.", version);
    else if (!can_allocate(probes))
        unknown(out, NULL, NEEDS_A_GPU);
    else if (problem_of(python))
        unknown(out, NULL, "%s could not call the driver: %s", version, problem_of(python));
    else
        no(out, PRELOAD_FAILED, "%s allocated, but left no trace.", version);
}

static void judge_nvml(struct text *out, const struct probes *probes)
{
    const struct probe *probe = &probes->driver;
    if (probe_fact(probe, "nvml"))
        yes(out, "Other processes' memory on the GPU.");
    else if (probe_fact(probe, "nvml-problem"))
        no(out,
           "install the driver's libnvidia-ml; in a container, add utility to "
           "NVIDIA_DRIVER_CAPABILITIES",
           "NVML does not work: %s", probe_fact(probe, "nvml-problem"));
    else
        unknown(out, NULL, "Its probe %s", probe->failure ? probe->failure : "did not answer");
}

static void judge_holders(struct text *out, const struct probes *probes)
{
    const struct probe *torch = &probes->torch;
    if (torch->walk == WALK_COMPLETE && torch->coverage.saw_tensors)
        yes(out, "What keeps each tensor alive, at an OOM or a dump.");
    else if (!torch->coverage.saw_tensors)
        unknown(out, NULL, "They can be tried only where the tensor layer is recorded.");
    else if (walk_shortcoming(torch->walk))
        no(out, NULL, "%s", walk_shortcoming(torch->walk));
    else
        no(out, NULL, "The probe's dump made no search for them.");
}

void doctor_judge_layers(struct text *out, const struct probes *probes)
{
    static void (*const judges[PARTS])(struct text *, const struct probes *) = {
        [PART_DRIVER] = judge_driver, [PART_TENSOR] = judge_tensor, [PART_NATIVE] = judge_native,
        [PART_PYTHON] = judge_python, [PART_NVML] = judge_nvml,     [PART_HOLDERS] = judge_holders,
    };
    text_add(out, "\nLayer   Recorded\n");
    for (enum part part = 0; part < PARTS; part++) {
        text_add(out, "%-8s", part_names[part]);
        if (parts_off_setting(NULL) >> part & 1)
            no(out, "take it out of CUTRACE_OFF", "CUTRACE_OFF turns it off.");
        else
            judges[part](out, probes);
    }
}

void doctor_describe_machine(struct text *out, const struct probes *probes)
{
    const struct probe *driver = &probes->driver, *torch = &probes->torch;
    if (probe_fact(driver, "simulated"))
        doctor_add_finding(out, 0, NULL, "This is the simulated device, not a GPU.");
    text_add(out, "Driver:  \t");
    if (probe_fact(driver, "version"))
        doctor_add_finding(out, 0, NULL, "CUDA %s, %s", probe_fact(driver, "version"),
                           fact_or(driver, "gpus", "no GPU"));
    else
        text_add(out, "none\n");
    text_add(out, "Python:  \t");
    if (probes->interpreter)
        doctor_add_finding(out, 0, NULL, "%s, %s", probes->interpreter,
                           fact_or(&probes->python, "version", "version unknown"));
    else
        text_add(out, "none\n");
    if (probe_fact(torch, "version"))
        doctor_add_finding(out, 0, NULL, "PyTorch: %s, %s%s", probe_fact(torch, "version"),
                           probe_fact(torch, "cuda") ? "CUDA " : "",
                           fact_or(torch, "cuda", "no CUDA"));
}
