"""Every scene. One named CAUSE.x has that cause; one named CAUSE.not-x only looks as if it had."""

from core.causes.proofs import (
    held_by,
    is_flat,
    is_full,
    made_in,
    rises,
    share,
    would_fit_unfragmented,
)
from core.causes.scene import Scene


def has(name, program, arguments=None, **row):
    return Scene(name, program, arguments or {}, first=name.split(".")[0], **row)


def lacks(name, program, arguments=None, also=(), **row):
    return Scene(name, program, arguments or {}, absent=(name.split(".")[0], *also), **row)


EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
CONTAINER = {"CUSIM_PID_OFFSET": 5_000_000}
LATE_EVENTS = {"CUSIM_EVENT_DELAY": 10**6}
# For scenes that are sized to the mebibyte.
FREE_KERNELS = {"CUSIM_KERNEL": 0}
# Each thread that overlaps another's end takes a cuBLAS workspace, which is 32 MiB on an H100.
SMALL_WORKSPACE = {"CUBLAS_WORKSPACE_CONFIG": ":16:8"}
# What PyTorch does on a card from before the H100.
OLDER_CARD = FREE_KERNELS | {
    "CUSIM_CONTEXT": "760M",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:2:16:8",
    "TORCH_CUDNN_SDPA_DEPRIORITIZED": 1,
}
TOO_DEEP = {"depth": 24, "batch": 8}
FULL, BUFFER = "does-not-fit", "dominant-buffer"
ACCUMULATION = "(?i)accumulat"

# fmt: off
NOT_A_FULL_GPU = [
    has("host-kill.worker", "pipelines.train_with_decoder", {"mebibytes": 400}, ends="killed",
        host={"processes": 2, "spare": 200}),
    has("host-kill.other-rank", "pipelines.train_with_host_state", {"mebibytes": 400},
        ends="killed", ranks=2, rank=0, host={"processes": 2, "spare": 200}),
    # The kernel counts a kill as it makes it, so a lone victim never sees the count rise.
    Scene("host-kill.lone-victim", "pipelines.train_from_memory", {"mebibytes": 400}, ends="killed",
          host={"processes": 1, "spare": 390}, doubtful=("host-kill",),
          proof=lambda f: f.oom_kills == 1),
    lacks("host-kill.not-time-limit", "pipelines.train_from_memory", {"mebibytes": 20},
          ends="killed", host={"processes": 1, "spare": 16_000}, proof=lambda f: f.oom_kills == 0),

    has("pinned-host.offload", "pipelines.offload_optimizer", fails_at="shadow",
        environment={"CUSIM_FAIL": "cuMemHostAlloc:60"}),
    has("pinned-host.register", "pipelines.register_shards", fails_at="register",
        environment={"CUSIM_FAIL": "cuMemHostRegister:6"}),
    has("pinned-host.loader", "pipelines.load_in_pages",
        environment={"CUSIM_FAIL": "cuMemHostAlloc:12"}),
    lacks("pinned-host.not-recovered", "pipelines.stage_then_train", first=FULL,
          environment={"CUSIM_FAIL": "cuMemHostAlloc:1"}),

    has("memory-cap.call", "language.pretrain", {"depth": 12, "batch": 8, "fraction": 0.2},
        capacity="24G", fails_at="pretrain-forward"),
    has("memory-cap.variable", "serving.embed", {"batch": 512}, capacity="40G", fails_at="embed",
        environment={"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.2"}),
    lacks("memory-cap.not-small-slice", "vision.segment", {"depth": 40, "batch": 6},
          capacity="9728M", first=FULL, site="segment-forward"),

    has("impossible-request.broadcast", "vision.match_descriptors", capacity="24G",
        fails_at="pairwise"),
    has("impossible-request.attention", "serving.read_book", capacity="80G", fails_at="whole-book"),
    lacks("impossible-request.not-probe", "language.train_after_probing", first=FULL,
          proof=lambda f: f.ooms == 2),
]

SOMEONE_ELSE = [
    has("other-process.one", "language.pretrain", {"depth": 12, "batch": 8}, capacity="16G",
        neighbours=(11_000,)),
    has("other-process.many-from-container", "vision.segment", {"depth": 24, "batch": 8},
        capacity="16G", neighbours=(2500, 2500, 3000), environment=CONTAINER),
    lacks("other-process.not-own-host-pid", "language.pretrain", TOO_DEEP, first=FULL,
          environment=CONTAINER),
    Scene("other-process.hidden", "language.pretrain", {"depth": 12, "batch": 8}, capacity="16G",
          neighbours=(11_000,), environment={"CUSIM_LISTS_ONLY_SELF": 1},
          doubtful=(FULL, "non-framework"), proof=lambda f: f.others > f.capacity / 2),

    has("ranks-share-gpu.no-set-device", "cluster.train_replicas", {"depth": 40, "batch": 2},
        ranks=2, absent=("other-process",)),
    has("ranks-share-gpu.load", "cluster.resume_replicas", ranks=4, absent=("other-process",)),
    lacks("ranks-share-gpu.not-own-device-0", "cluster.train_replicas", TOO_DEEP, ranks=2,
          environment={"CUDA_VISIBLE_DEVICES": "{rank}"}, first=FULL, also=("other-process",)),

    has("second-framework.jax", "pipelines.train_beside",
        {"library": "jax", "mebibytes": 12_288, "depth": 12}, capacity="16G", site="library-start"),
    has("second-framework.tensorflow", "pipelines.train_beside",
        {"library": "tensorflow", "mebibytes": 23_600, "depth": 24}, capacity="24G",
        site="library-start"),
    lacks("second-framework.not-own-arena", "pipelines.simulate", capacity="16G", first="unknown"),

    has("non-framework.communicators", "cluster.train_experts", site="expert-group"),
    has("non-framework.index", "pipelines.train_with_retrieval", site="index-shard"),
    lacks("non-framework.not-workspaces", "serving.serve_on_streams", first=FULL,
          environment={"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}),

    has("starved-library.nccl", "cluster.count_examples", fails_at="count-examples"),
    has("starved-library.cublas", "serving.serve_from_thread", fails_at="handler"),
    has("starved-library.launch", "serving.sample_on_full_card", {"kept": 0.1},
        fails_at="first-use", site="first-use", absent=(FULL,)),
    lacks("starved-library.not-launch-on-full-card", "serving.sample_on_full_card", {"kept": 1},
          fails_at="first-use", first=BUFFER),
    lacks("starved-library.not-handle-on-full-card", "serving.sample_on_full_card",
          {"kept": 1, "operator": "product"}, fails_at="first-use", first=BUFFER),
    lacks("starved-library.not-holes", "cluster.tabulate_then_report", fails_at="report-total",
          proof=lambda f: not f.wholly_idle and would_fit_unfragmented(f)),
]

THE_ALLOCATOR = [
    has("fragmentation.survivors", "serving.caption_key_frames", site="frames", absent=("leak",)),
    has("fragmentation.phases", "serving.whiten_then_train", site="heads"),
    has("fragmentation.launch", "serving.sample_among_survivors", site="survivor",
        absent=("starved-library",)),
    lacks("fragmentation.not-full-card", "language.pretrain", TOO_DEEP, environment=EXPANDABLE,
          first=FULL),

    has("stream-delay.export", "pipelines.export_features", environment=LATE_EVENTS,
        site="exported", proof=would_fit_unfragmented),
    lacks("stream-delay.not-prompt-copies", "pipelines.export_features", ends="healthy"),
    has("stream-delay.library", "pipelines.filter_audio", environment=LATE_EVENTS, site="audio",
        absent=("fragmentation", "leak"), proof=lambda f: f.pending > f.capacity / 2),
    lacks("stream-delay.not-never-freed", "pipelines.filter_audio", {"keep": True},
          environment=LATE_EVENTS, first="leak", site="audio"),

    has("graph-pools.many-sizes", "serving.start_engine", {"batches": list(range(8, 65, 2))},
        site="captured-forward", absent=("fragmentation",)),
    has("graph-pools.then-eager", "serving.train_graphed_then_eager", site="graphed-step",
        absent=("fragmentation",)),
    lacks("graph-pools.not-kv-cache", "serving.start_engine",
          {"batches": [32, 16, 8], "cache_blocks": 79}, first=BUFFER, site="engine-cache",
          fails_at="captured-forward", proof=lambda f: f.private < f.capacity / 20),
]

THE_PROGRAM = [
    has("leak.list", "language.train_and_score", {"steps": 200}, site="scored-logits",
        absent=("optimizer-state",), proof=lambda f: rises(f.levels)),
    has("leak.running-loss", "language.train_with_probe", site="probe-loss",
        proof=lambda f: rises(f.levels)),
    has("leak.hook", "vision.explain", site="explained-forward"),
    has("leak.one-layer", "probes.watch_one_layer", site="watched-forward",
        proof=lambda f: rises(f.levels)),
    lacks("leak.not-accumulation", "language.train_in_micro_batches", {"last_length": 2048},
          proof=lambda f: not f.levels),
    lacks("leak.not-kv-cache", "serving.generate", {"batch": 2048, "new_tokens": 200}),

    has("previous-step-kept.outputs", "vision.train_with_previews", site="previews",
        absent=("leak",), proof=lambda f: len(f.levels) == 1),
    has("previous-step-kept.graph", "language.train_retaining_graph", site="retained-forward",
        absent=("leak", "data-spike"), proof=lambda f: len(f.levels) >= 6),
    *(has(f"previous-step-kept.{name}", "retries.retry_with_fewer_rows", arguments,
          site="first-attempt", absent=("held-exception",), proof=lambda f: f.ooms == 2)
      for name, arguments in [("failed-attempt", {}), ("in-handler", {"in_handler": True})]),
    *(Scene(f"previous-step-kept.not-{name}", "retries.decode_in_parts", arguments, first=FULL,
            site="shared-features", absent=("held-exception",), doubtful=("previous-step-kept",),
            proof=lambda f: f.ooms == 2)
      for name, arguments in [("shared-features", {}), ("functional", {"functional": True})]),
    lacks("previous-step-kept.not-prefetch", "vision.train_with_prefetch", also=("leak",),
          proof=lambda f: len(f.levels) >= 6),

    has("accumulated-results.logits", "serving.evaluate", capacity="16G", site="collected",
        fails_at="collected"),
    has("accumulated-results.features", "vision.build_index", site="bank", fails_at="bank"),
    lacks("accumulated-results.not-generation", "serving.generate",
          {"batch": 4096, "new_tokens": 200}, capacity="12G", environment=EXPANDABLE,
          also=("leak",)),

    has("missing-no-grad.validation", "language.train_then_validate",
        {"batch": 8, "gradients": True}, site="validation-forward",
        proof=lambda f: is_flat(f, 11)),
    has("missing-no-grad.reference", "language.train_with_reference", site="reference-forward",
        absent=("leak",), doubtful=("data-spike",), proof=lambda f: len(f.levels) >= 6),
    has("missing-no-grad.inference", "vision.classify_folders", site="classify-forward"),
    Scene("missing-no-grad.not-first-forward", "language.pretrain", TOO_DEEP, first=FULL,
          site="pretrain-forward", doubtful=("missing-no-grad",)),

    has("reference-cycles.callback", "serving.answer_requests", site="request"),
    has("reference-cycles.tree", "vision.train_refiner", {"intervals": [10, 20, 100]},
        site="tree-node", proof=lambda f: f.levels[10] < f.levels[9]),
    lacks("reference-cycles.not-epoch-end", "vision.train_refiner",
          {"intervals": [6, 6], "then_batch": 8}, fails_at="segment-forward",
          proof=lambda f: not held_by(f, "tree-node")),

    has("held-exception.except-block", "language.train_with_fallback", site="whole-batch",
        proof=lambda f: f.ooms == 2),
    has("held-exception.error-list", "vision.find_batch_size", site="trial",
        proof=lambda f: f.ooms >= 3),
    lacks("held-exception.not-weights", "language.train_with_smaller_batches",
          {"depth": 24, "width": 2048}, first=FULL, site="shrinking-model",
          environment=FREE_KERNELS, proof=lambda f: f.ooms == 4),

    has("data-spike.image", "vision.detect_in_scans", site="detect-forward", absent=("leak",),
        proof=lambda f: is_flat(f, 20)),
    has("data-spike.request", "serving.rerank", site="rerank", absent=("leak",)),
    lacks("data-spike.not-new-phase", "language.train_then_validate",
          {"batch": 256, "gradients": False}, also=("missing-no-grad",),
          fails_at="validation-forward"),
    lacks("data-spike.not-steady-growth", "language.train_by_curriculum", also=("leak",),
          environment=EXPANDABLE, first=FULL, proof=lambda f: is_flat(f, 10)),

    has("optimizer-state.first-step", "language.finetune", {"depth": 14, "width": 2048, "batch": 1},
        site="finetune-step", fails_at="finetune-step", absent=("leak",)),
    Scene("optimizer-state.not-second-step", "language.finetune",
          {"depth": 24, "width": 1024, "batch": 7, "foreach": False}, first=FULL,
          doubtful=("optimizer-state",),
          proof=lambda f: len(f.levels) == 1 and share(f, "finetune-step") < 0.3),
    has("optimizer-state.second-step", "language.finetune",
        {"depth": 9, "width": 2048, "batch": 4, "foreach": False}, site="finetune-step",
        absent=("leak",), proof=lambda f: len(f.levels) == 1),
    has("optimizer-state.foreach", "language.finetune", {"depth": 9, "width": 2048, "batch": 1},
        site="finetune-step", fails_at="finetune-step"),
    lacks("optimizer-state.not-leak", "language.train_and_score", {"steps": 200, "depth": 12},
          first="leak", site="scored-logits", proof=lambda f: rises(f.levels)),

    has("load-save-copy.load", "checkpoints.resume", {"depth": 72, "batch": 64}, site="resume",
        fails_at="resume"),
    has("load-save-copy.kept-dict", "checkpoints.resume", {"depth": 48, "batch": 1024},
        site="resume"),
    has("load-save-copy.save", "checkpoints.train_and_publish", site="publish", fails_at="publish"),
    lacks("load-save-copy.not-average", "checkpoints.train_with_average", first="weight-copies",
          fix="copy-on-cpu", fails_at="average"),

    has("giant-temporaries.loss", "language.train_multilingual", capacity="24G",
        site="multilingual-logits"),
    has("giant-temporaries.attention", "language.summarize", {"length": 8192}, capacity="16G",
        site="attention-scores"),
    has("giant-temporaries.image", "vision.upscale", site="enlarged"),
    lacks("giant-temporaries.not-moved-weights", "checkpoints.distil_from_host", first=FULL,
          site="teacher", fails_at="teacher"),

    has("does-not-fit.weights", "checkpoints.load_large_model", site="large-model"),
    has("does-not-fit.activations", "language.pretrain", {"depth": 32, "batch": 16},
        capacity="24G", site="pretrain-forward", proof=is_full),
    lacks("does-not-fit.not-unseen-tensors", "serving.whiten_then_train", first="unknown",
          environment={"CUTRACE_OFF": "tensor"}, proof=would_fit_unfragmented),
]

THE_MODEL = [
    has("kv-cache.generation", "decoding.complete_prompts", {"prompts": 1536, "new_tokens": 80},
        site="generate", absent=("leak", "accumulated-results"), never=("no-cache",),
        unsaid=ACCUMULATION),
    has("kv-cache.unread", "decoding.reward_answers", site="reward", fix="no-cache",
        unsaid=ACCUMULATION),
    lacks("kv-cache.not-logits", "decoding.choose_next_words", first="giant-temporaries",
          unsaid=ACCUMULATION, proof=lambda f: not made_in(f, "cache_utils.update")),

    has("unsharded.root-only", "sharding.train_sharded",
        {"depth": 14, "batch": 1, "by_layer": False}, ranks=2, fix="shard-layers", never=("shard",),
        proof=lambda f: made_in(f, "_fsdp_param_group.unshard") > 0.25),
    has("unsharded.no-sync", "sharding.accumulate_without_syncing", ranks=2, fix="sync-gradients",
        never=("shard", "shard-layers"), fails_at="unsynced-backward",
        proof=lambda f: len(f.levels) == 1),
    lacks("unsharded.not-activations", "sharding.train_sharded", {"depth": 8, "batch": 16}, ranks=2,
          first=FULL, never=("shard", "shard-layers", "sync-gradients"),
          proof=lambda f: share(f, "sharded-step") > 0.6),
    lacks("unsharded.not-state", "sharding.train_sharded", {"depth": 22, "batch": 1}, ranks=2,
          first="optimizer-state",
          never=("shard", "shard-layers", "fused-optimizer", "smaller-batch")),

    has("weight-copies.upcast", "precision.embed_in_full_precision", site="upcast",
        fails_at="upcast", fix="keep-dtype", never=("data-on-cpu",)),
    has("weight-copies.recast", "precision.train_looped_block", site="looped-block",
        fix="autocast-cache", absent=("leak",), never=("autocast",),
        proof=lambda f: share(f, "looped-block") > 0.85),
    lacks("weight-copies.not-cast-once", "precision.train_in_mixed_precision", first=FULL,
          site="mixed-forward", never=("autocast", "autocast-cache", "keep-dtype")),

    has("idle-weights.encoder", "stages.train_on_captions", site="caption-encoder",
        never=("data-on-cpu",), proof=lambda f: is_flat(f, 24)),
    has("idle-weights.never-run", "stages.serve_one_of_two", site="translator",
        never=("data-on-cpu",), unsaid=ACCUMULATION),
    lacks("idle-weights.not-teacher", "stages.distil_then_unfreeze",
          never=("data-on-cpu",), unsaid="until it is needed", proof=lambda f: is_flat(f, 13)),

    has("inert-checkpointing.as-loaded", "finetuning.tune_llama",
        {"depth": 16, "batch": 8, "length": 1024, "checkpointed": True, "training": False},
        site="tune", fix="train-mode", never=("checkpointing", "half-precision", "autocast")),
    has("inert-checkpointing.after-evaluation", "finetuning.tune_between_evaluations", site="tune",
        fix="train-mode", never=("checkpointing", "no-grad"), proof=lambda f: len(f.levels) == 3),
    lacks("inert-checkpointing.not-off", "finetuning.tune_llama",
          {"depth": 16, "batch": 8, "length": 1024}, first=FULL, site="tune", fix="checkpointing",
          never=("train-mode", "half-precision", "autocast")),
    lacks("inert-checkpointing.not-working", "finetuning.tune_llama",
          {"depth": 24, "batch": 64, "length": 1024, "checkpointed": True},
          never=("train-mode", "checkpointing", "half-precision")),
    lacks("inert-checkpointing.not-inference", "finetuning.evaluate_checkpointed",
          never=("train-mode", "checkpointing", "no-grad", "half-precision"), unsaid=ACCUMULATION),
]

WHAT_GROWS = [
    has("growing-graph.summed-losses", "unrolling.train_on_whole_epochs", site="summed-loss",
        fix="backward-sooner", absent=("leak",), never=("detach",)),
    has("growing-graph.series", "unrolling.forecast", site="forecast", fix="backward-sooner",
        absent=("leak",), never=("detach",)),
    lacks("growing-graph.not-deep-model", "unrolling.train_deep_field", first=FULL,
          site="deep-field", also=("leak",), never=("backward-sooner",)),

    has("leak.folds", "sweeps.cross_validate", site="fold-model", never=("data-on-cpu",),
        proof=lambda f: rises(f.levels[::8])),
    has("leak.epochs", "sweeps.train_with_galleries", site="gallery",
        proof=lambda f: rises(f.levels[::12])),
    has("leak.models", "sweeps.compare_models", site="compared-model", never=("data-on-cpu",)),
    has("leak.views", "sweeps.embed_sentences", site="first-token", fix="clone"),
    has("reference-cycles.stages", "sweeps.transcribe", site="first-stage", fix="collect",
        proof=lambda f: f.garbage > f.capacity / 2),

    has("dominant-buffer.replay", "buffers.learn_to_play", site="replay-frames",
        proof=lambda f: share(f, "replay-frames") > 0.8),
    has("dominant-buffer.data-set", "buffers.train_on_resident_images", site="resident-images",
        fix="data-on-cpu", proof=lambda f: share(f, "resident-images") > 0.8),
    lacks("dominant-buffer.not-weight", "buffers.recommend", first=FULL, site="items",
          never=("data-on-cpu", "smaller-buffer"), proof=lambda f: share(f, "items") > 0.8),

    Scene("fragmentation.not-the-reason", "stages.train_after_sifting", first=FULL,
          site="sifted-forward", doubtful=("fragmentation",), proof=would_fit_unfragmented),
    Scene("optimizer-state.not-activations", "finetuning.tune_llama",
          {"depth": 24, "batch": 4, "length": 1024}, first=FULL, site="tune",
          doubtful=("optimizer-state",),
          environment=FREE_KERNELS, proof=lambda f: len(f.levels) == 1 and share(f, "tune") > 0.5),
]

ADVICE = [
    Scene("advice.one-sequence", "finetuning.tune_llama", {"depth": 16, "batch": 1, "length": 8192},
          first=FULL, never=("smaller-batch", "half-precision"), unsaid=ACCUMULATION),
    Scene("advice.graph-network", "graphs.classify_nodes", never=("fused-attention",),
          unsaid="(?i)attention"),
    # The truth is the Trainer's own global_step.
    *(Scene(f"trainer.{name}", "finetuning.tune_with_trainer", {"optim": optim, "long_at": at},
            first="data-spike", never=("half-precision",), proof=lambda f: f.optimizer_step > 3)
      for name, optim, at in [("adamw", "adamw_torch", 13), ("fused", "adamw_torch_fused", 16),
                              ("sgd", "sgd", 19)]),
]

EVERYDAY = [
    lacks("missing-no-grad.not-after-evaluation", "recipes.evaluate_then_train", first=FULL),
    lacks("missing-no-grad.not-autocast", "recipes.validate_with_autocast"),
    Scene("missing-no-grad.not-second-stage", "recipes.train_in_two_stages", first=FULL,
          doubtful=("missing-no-grad",)),
    Scene("missing-no-grad.not-time-loop", "recipes.unroll", first="growing-graph",
          doubtful=("missing-no-grad", "leak")),
    lacks("load-save-copy.not-moved-state", "recipes.resume", {"location": "cpu"},
          capacity="2G", environment={"CUSIM_CONTEXT": "32M"}, first="data-spike"),
    lacks("load-save-copy.not-loaded-state", "recipes.resume", {"location": "cuda"},
          capacity="2G", environment={"CUSIM_CONTEXT": "32M"}, first="data-spike"),
    lacks("load-save-copy.not-first-weights", "recipes.load_into_empty_model", first=FULL),
    lacks("held-exception.not-batch", "recipes.retry_in_halves", proof=lambda f: f.ooms == 2),
    Scene("advice.adapter", "recipes.tune_adapter", first="data-spike",
          never=("adapters", "8bit-optimizer")),
    Scene("healthy.replay-buffer", "recipes.learn_from_replay", ends="healthy"),
    Scene("healthy.epochs", "recipes.score_each_epoch", ends="healthy"),
]

HEALTHY = [
    Scene("healthy.steady", "vision.detect", {"sides": [256] * 30}, ends="healthy",
          environment=FREE_KERNELS),
    Scene("healthy.leak", "language.train_and_score", {"steps": 30}, ends="healthy", first="leak",
          site="scored-logits", proof=lambda f: rises(f.levels)),
    Scene("healthy.accumulation", "language.train_in_micro_batches", {"last_length": 1024},
          ends="healthy"),
    Scene("healthy.kv-cache", "serving.generate", {"batch": 1024, "new_tokens": 60},
          ends="healthy", proof=lambda f: f.peak > f.capacity / 3),

    Scene("steps.plain", "routines.train", {"steps": 25}, ends="healthy"),
    Scene("steps.varying", "routines.train", {"steps": 25, "shortest": 200}, ends="healthy"),
    Scene("steps.accumulation", "routines.train", {"steps": 12, "micro_batches": 4},
          ends="healthy"),
    Scene("steps.evaluation", "routines.train", {"steps": 24, "evaluate_every": 8}, ends="healthy"),
    Scene("steps.inference", "routines.predict", {"steps": 25}, ends="healthy"),
    Scene("steps.none", "routines.analyse", ends="healthy"),
]

# Each also has a test of its own, in test_reported.py or tests/core/test_distillation_torch.py.
REPORTED = [
    Scene("case.distillation", "reported.distil", capacity="80G", ranks=2,
          first="giant-temporaries", absent=("fragmentation",)),
    Scene("case.long-batch", "reported.train_translator", {"steps": 50, "longest_at": 40},
          capacity="11019M", first="data-spike", site="translator-forward", absent=("leak",),
          proof=lambda f: is_flat(f, 39)),
    Scene("case.eight-ranks", "reported.finetune_neo", capacity="16160M", ranks=8,
          first="optimizer-state", site="neo-step", fails_at="neo-step",
          absent=("fragmentation", "ranks-share-gpu", "other-process")),
    Scene("case.long-run", "reported.pretrain_with_samples", {"steps": 40},
          capacity="11019M", environment=OLDER_CARD, ranks=2,
          first="fragmentation", site="endings",
          fails_at="long-run-step", absent=("leak",), proof=lambda f: is_flat(f, 39)),
    Scene("case.server", "reported.serve_and_save", {"version": "1.5.0"}, capacity="24G",
          environment=SMALL_WORKSPACE, ends="survives", first="load-save-copy", site="server-save"),
    Scene("case.server-before", "reported.serve_and_save", {"version": "1.4.0"}, capacity="24G",
          environment=SMALL_WORKSPACE, ends="healthy"),
]
# fmt: on

SCENES = NOT_A_FULL_GPU + SOMEONE_ELSE + THE_ALLOCATOR + THE_PROGRAM + EVERYDAY + HEALTHY
SCENES += THE_MODEL + WHAT_GROWS + ADVICE + REPORTED
BY_NAME = {scene.name: scene for scene in SCENES}
