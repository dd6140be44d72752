"""Leaves the work to libraries, and prints the lines that their sources say should name it."""

import inspect

import torch
import transformers
from probe import here, point, run_named
from transformers.cache_utils import DynamicLayer
from transformers.loss import loss_utils
from transformers.models.llama import modeling_llama

HIDDEN, WIDE, WORDS, TOKENS = 64, 320, 1000, 24


def line_in(function, text):
    """The first line of the function that has the text."""
    lines, first = inspect.getsourcelines(inspect.unwrap(function))
    return first + next(i for i, line in enumerate(lines) if text in line)


def llama():
    config = transformers.LlamaConfig(
        vocab_size=WORDS,
        hidden_size=HIDDEN,
        intermediate_size=WIDE,
        num_hidden_layers=3,
        num_attention_heads=2,
    )
    return transformers.LlamaForCausalLM(config).cuda()


def trainer():
    model = llama()
    row = dict.fromkeys(["input_ids", "labels"], torch.ones(TOKENS, dtype=torch.long))
    options = {"max_steps": 1, "report_to": [], "save_strategy": "no", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=2, optim="adamw_torch", **options
    )
    lines = {
        "mlp": line_in(modeling_llama.LlamaMLP.forward, "self.down_proj("),
        "loss": line_in(loss_utils.fixed_cross_entropy, "functional.cross_entropy("),
        "backward": line_in(transformers.Trainer.training_step, "accelerator.backward(loss"),
        "state": line_in(torch.optim.Adam._init_group, 'state["exp_avg"] = torch.zeros_like'),
    }

    class Watcher(transformers.TrainerCallback):
        def on_optimizer_step(self, *_, **__):
            point("stepped", **lines, weights=sum(p.nbytes for p in model.parameters()))

    model.register_forward_hook(lambda *_: point("forward", **lines, wide=2 * TOKENS * WIDE * 4))
    runner = transformers.Trainer(model, arguments, train_dataset=[row] * 2, callbacks=[Watcher()])
    runner.remove_callback(transformers.PrinterCallback)
    lines["under"] = here() + 1
    runner.train()


def generation():
    model, prompt = llama(), torch.ones(2, TOKENS, dtype=torch.long, device="cuda")
    options = {"max_new_tokens": 1, "return_dict_in_generate": True, "pad_token_id": 0}
    # The simulated device computes nothing, so no sequence would ever be seen to end.
    rounds = iter([True, False])
    model._has_unfinished_sequences = lambda *_, **__: next(rounds)
    cache, under = model.generate(prompt, **options).past_key_values, here()
    keys = line_in(DynamicLayer.update, "self.keys = torch.cat")
    point("generated", keys=keys, under=under, size=sum(one.keys.nbytes for one in cache.layers))


def encoder():
    layer = torch.nn.TransformerEncoderLayer(HIDDEN, 2, WIDE).cuda()
    _kept, under = layer(torch.ones(TOKENS, 2, HIDDEN, device="cuda")), here()
    point("encoded", wide=line_in(type(layer)._ff_block, "self.linear1("), under=under)


class Net(torch.nn.Module):
    def forward(self, batch):
        return batch.exp(), here()


def two_models():
    teacher, student, batch = Net(), Net(), torch.ones(1024, device="cuda")
    (_large, line), first = teacher(batch.expand(7, -1)), here()
    (_small, line), second = student(batch.expand(3, -1)), here()
    point("both", line=line, callers={first: 7 * 4096, second: 3 * 4096})


def compiled():
    def formula(batch):
        return batch.exp() @ batch

    batch = torch.ones(64, 64, device="cuda")
    for backend in "eager", "aot_eager":
        _kept, caller = torch.compile(formula, backend=backend)(batch), here()
        point(backend, caller=caller, size=batch.nbytes)


run_named(globals())
