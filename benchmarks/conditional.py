"""Sampling the model conditioned on a valid output, beside other ways, in float32 on the CPU.

    python -m benchmarks.conditional exact    # beside rejection sampling
    python -m benchmarks.conditional smc      # beside genlm-control, which must be installed

Every timed run starts with an empty cache.
"""

import argparse
import asyncio
import copy
import re
import time
from collections import Counter
from itertools import product
from statistics import mean

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import handrail as hr
from benchmarks.conditional_tasks import TASKS, conditional, total_variation
from benchmarks.report import print_table

SAMPLES = 100
MAX_TOKENS = 64


def timed_sample(model, prompt, outputs, **options):
    model.backend.forget()
    start = time.perf_counter()
    results = model.sample(prompt, hr.choice(outputs), max_tokens=MAX_TOKENS, **options)
    return results, time.perf_counter() - start


def chat_tokens(model, prompt):
    return model.backend.encode_chat([{"role": "user", "content": prompt}], None)


@torch.inference_mode()
def rejection_seconds(plain, vocabulary, prompt, outputs, valid_probability, seconds=3.0, batch=64):
    """The expected time for SAMPLES valid outputs, from the rate of attempts over a few seconds.

    The prompt is read once, attempts run in batches, and each is dropped at its first invalid token.
    """
    prefixes = {output.encode()[:end] for output in outputs for end in range(1, len(output) + 1)}
    start = time.perf_counter()
    first = plain(torch.tensor([prompt]), logits_to_keep=1)
    reading, attempts = time.perf_counter() - start, 0
    while (spent := time.perf_counter() - start - reading) < seconds:
        attempts += batch
        cache, texts, rows = None, [b""] * batch, [0] * batch
        tokens = torch.multinomial(first.logits[0, -1].softmax(-1), batch, replacement=True)
        while True:
            texts = [
                text + vocabulary.tokens[token] for text, token in zip(texts, tokens.tolist(), strict=True)
            ]
            if not (alive := [index for index, text in enumerate(texts) if text in prefixes]):
                break
            cache = cache or copy.deepcopy(first.cache)
            cache.batch_select_indices(torch.tensor([rows[index] for index in alive]))
            texts, rows = [texts[index] for index in alive], range(len(alive))
            tokens = torch.multinomial(plain(tokens[alive, None], cache=cache).logits[:, -1].softmax(-1), 1)[
                :, 0
            ]
    return reading + spent / attempts * SAMPLES / valid_probability


def compare_exact(name, model, truths):
    plain = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    rows = {}
    for task, (prompt, outputs) in TASKS.items():
        truth, valid = truths[task]
        results, seconds = timed_sample(model, prompt, outputs, n=SAMPLES, seed=0)
        shares = {text: count / SAMPLES for text, count in Counter(each.text for each in results).items()}
        rejection = rejection_seconds(
            plain, model.backend.vocabulary, chat_tokens(model, prompt), outputs, valid
        )
        rows[task] = (valid, total_variation(shares, truth), seconds, rejection, rejection / seconds)
    headings = ["P(valid)", "total variation", "exact, s", "rejection, s", "ratio"]
    print_table(
        f"{SAMPLES} samples",
        {
            heading: {task: f"{row[i]:.3g}" for task, row in rows.items()}
            for i, heading in enumerate(headings)
        },
    )


def genlm_estimator(name, model):
    """genlm-control's SMC with AWRS, its faster token sampler. Building its automaton is not timed."""
    from genlm.backend.llm import AsyncTransformer
    from genlm.control import AWRS, BoolFSA, PromptedLLM

    plain = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    backend = AsyncTransformer(plain, AutoTokenizer.from_pretrained(name), batch_size=64)
    llm = PromptedLLM(backend)
    loop = asyncio.new_event_loop()

    def estimate(prompt, outputs, particles, seed):
        backend.clear_cache()
        llm.prompt_ids = chat_tokens(model, prompt)
        np.random.seed(seed)
        torch.manual_seed(seed)
        rule = BoolFSA.from_regex("|".join(map(re.escape, outputs))).coerce(llm, f=b"".join)
        run = AWRS(llm, rule, seed=seed).smc(particles, ess_threshold=0.5, max_tokens=MAX_TOKENS)
        start = time.perf_counter()
        backend.cache_kv(llm.prompt_ids)
        sequences = loop.run_until_complete(run)
        return dict(sequences.decoded_posterior), time.perf_counter() - start

    return estimate


def compare_smc(arguments, model, truths):
    def handrail(prompt, outputs, particles, seed):
        (result,), seconds = timed_sample(
            model, prompt, outputs, method="smc", particles=particles, seed=seed
        )
        return result.estimate.probabilities, seconds

    errors, times = {}, {}
    engines = {"genlm-control": genlm_estimator(arguments.model, model), "Handrail": handrail}
    for engine, estimate in engines.items():
        estimate("Say yes.", ["yes"], 2, 0)
        for particles in arguments.particles if engine == "Handrail" else arguments.peer_particles:
            cases = list(product(TASKS, range(arguments.seeds)))
            runs = [(truths[task][0], *estimate(*TASKS[task], particles, seed)) for task, seed in cases]
            row = f"{engine}, {particles} particles"
            errors[row] = f"{mean(total_variation(found, truth) for truth, found, _ in runs):.3f}"
            times[row] = f"{mean(seconds for _, _, seconds in runs):.2f}"
    print_table("mean over tasks", {"total variation": errors, "seconds": times})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("method", choices=["exact", "smc"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--particles", type=int, nargs="+", default=[4, 8, 32])
    parser.add_argument("--peer-particles", type=int, nargs="+", default=[32])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    model = hr.load(arguments.model, device="cpu")
    truths = {task: conditional(model.backend, *TASKS[task]) for task in TASKS}
    if arguments.method == "exact":
        compare_exact(arguments.model, model, truths)
    else:
        compare_smc(arguments, model, truths)


if __name__ == "__main__":
    main()
