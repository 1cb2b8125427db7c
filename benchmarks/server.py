"""Time `handrail serve`, in a process of its own on loopback, through the official client.

python -m benchmarks.server overhead     what the server adds to the same library call
python -m benchmarks.server throughput   tokens a second with 1 client and with 8
python -m benchmarks.server load         32 clients for two minutes, a quarter of them misbehaving
"""

import argparse
import asyncio
import http.client
import json
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from shutil import copyfileobj
from statistics import median
from threading import Thread
from time import perf_counter, sleep
from typing import Any

import jsonschema
import openai
import psutil

import handrail as hr
from benchmarks.report import print_table

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS, LOAD_SECONDS = 32, 120
MOST_REQUESTS = 400  # from one client
TROUBLES = ["I was charged twice", "The app crashes at login", "My parcel is late", "I forgot my password"]
TOPICS = ["rivers", "bread", "the Moon", "bees", "bridges", "chess", "volcanoes", "paper"]


@contextmanager
def serving() -> Iterator[tuple[str, psutil.Process]]:
    command = [
        sys.executable,
        "-c",
        "from handrail.cli import main; main()",
        "serve",
        "--model",
        MODEL,
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr if line.startswith("serving at"))
            # A full pipe would block the server at its next line of log.
            Thread(target=copyfileobj, args=[process.stderr, sys.stderr], daemon=True).start()
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()


def connect(url: str) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=90)


def request(prompt: str, schema: Any = None, **fields: Any) -> dict[str, Any]:
    if schema is not None:
        fields["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    return {"model": MODEL, "messages": [{"role": "user", "content": prompt}], **fields}


def ticket_schema(number: int) -> dict[str, Any]:
    """A schema that no cache has seen."""
    properties = {
        "team": {"enum": ["billing", "shipping", "support"]},
        "hours": {"type": "integer", "minimum": 1, "maximum": 10 + number},
        "note": {"type": "string", "maxLength": 20},
    }
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def overhead(url: str, _server: psutil.Process) -> None:
    """A reply of two tokens, so that the model's own jitter does not hide the difference."""
    model = hr.load(MODEL)
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    prompt, options = "What is 2 plus 2? Give only the number.", {"temperature": 0, "max_tokens": 2}

    def library(schema: Any) -> None:
        model.generate(prompt, hr.json_schema(schema), **options)

    def plain_http(schema: Any) -> None:
        connection.request(
            "POST", "/v1/chat/completions", json.dumps(request(prompt, schema, **options)).encode()
        )
        assert json.load(connection.getresponse())["choices"]

    def official_client(schema: Any) -> None:
        client.chat.completions.create(**request(prompt, schema, **options))

    columns = {}
    for label, is_new in [("a schema seen before", False), ("a new schema each time", True)]:
        times: dict[Any, list[float]] = {library: [], plain_http: [], official_client: []}
        for number in range(60):
            for offset, (call, its_times) in enumerate(times.items()):
                schema = {"type": "integer", "minimum": 0, "maximum": 9 + is_new * (3 * number + offset)}
                sleep(0.02)  # for the other process's threads to stop spinning
                started = perf_counter()
                call(schema)
                its_times.append(1000 * (perf_counter() - started))
        base, *served = map(median, times.values())
        cells = [f"{base:.1f}", *(f"{each - base:+.1f}" for each in served)]
        columns[label] = dict(zip(["library", "server, http.client", "server, openai"], cells, strict=True))
    print_table("median, ms", columns)


async def throughput(url: str, _server: psutil.Process) -> None:
    async def tokens_a_second(clients: int, style: str) -> float:
        topics = iter(TOPICS * (1 + (clients > 1)))

        async def work() -> int:
            prompts = (f"Write a long {style} about {topic}." for topic in topics)
            asks = (
                client.chat.completions.create(**request(each, max_tokens=48, seed=0)) for each in prompts
            )
            return sum([(await ask).usage.completion_tokens for ask in asks])

        started = perf_counter()
        return sum(await asyncio.gather(*(work() for _ in range(clients)))) / (perf_counter() - started)

    async with connect(url) as client:
        await client.chat.completions.create(**request("Hello", max_tokens=8))
        one, eight = await tokens_a_second(1, "essay"), await tokens_a_second(8, "article")
    print_table("clients", {"tokens a second": {"1": f"{one:.0f}", "8": f"{eight:.0f} ({eight / one:.1f}x)"}})


async def good_request(client: openai.AsyncOpenAI, rng: random.Random) -> str:
    prompt, schema = (
        f"Ticket {rng.randrange(10**4)}: {rng.choice(TROUBLES)}.",
        ticket_schema(rng.randrange(10**6)),
    )
    create = client.chat.completions.create
    match rng.choice(["schema", "streamed", "regex", "tool"]):
        case "schema":
            text = (await create(**request(prompt, schema, max_tokens=40))).choices[0].message.content
        case "streamed":
            chunks = await create(**request(prompt, schema, max_tokens=40, stream=True))
            text = "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])
        case "regex":
            pattern = rf"[A-Z][a-z ]{{3,{rng.randrange(10, 40)}}}\."
            reply = await create(
                **request(prompt, max_tokens=20, extra_body={"structured_outputs": {"regex": pattern}})
            )
            return "valid" if re.fullmatch(pattern, reply.choices[0].message.content) else "invalid"
        case _:
            tools = [{"type": "function", "function": {"name": "triage", "parameters": schema}}]
            reply = await create(**request(prompt, tools=tools, tool_choice=tools[0], max_tokens=64))
            text = reply.choices[0].message.tool_calls[0].function.arguments
    return "valid" if jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)) else "invalid"


async def bad_schema(client: openai.AsyncOpenAI, rng: random.Random) -> str:
    salt = rng.randrange(10**6)
    keys = [f"{salt}k{index}" for index in range(12_000)]
    slow = {"properties": {key: {"pattern": f"^[a-z]{{3}}{key}$"} for key in keys}, "required": keys}
    wrong = [{"type": f"thing{salt}"}, {"$ref": f"#/{salt}"}, {"type": "string", "pattern": f"({salt}"}]
    schema = rng.choice([*wrong, {"type": "integer", "minimum": salt + 1, "maximum": salt}, slow])
    await asyncio.sleep(1)
    await client.chat.completions.create(**request("Hello", schema, max_tokens=40))
    return "accepted"


async def hang_up(client: openai.AsyncOpenAI, rng: random.Random) -> str:
    fields = request(
        f"Write a long essay about {rng.choice(TOPICS)}.", max_tokens=1000, stream=rng.random() < 0.5
    )
    with suppress(TimeoutError):
        async with asyncio.timeout(rng.uniform(0.05, 3)):
            reply = await client.chat.completions.create(**fields)
            if fields["stream"]:
                async with reply:
                    async for _ in reply:
                        pass
            return "finished first"
    return "hung up"


async def load(url: str, server: psutil.Process) -> None:
    outcomes: Counter[str] = Counter()
    memory, health = {}, []
    started = perf_counter()

    async def behave(act: Any, seed: int) -> None:
        rng = random.Random(seed)
        for _ in range(MOST_REQUESTS):
            if perf_counter() - started > LOAD_SECONDS:
                return
            try:
                outcome = await act(client, rng)
            except openai.APIError as error:
                outcome = f"status {getattr(error, 'status_code', type(error).__name__)}"
            outcomes[f"{act.__name__}: {outcome}"] += 1

    async def watch() -> None:
        for second in range(1, LOAD_SECONDS + 1):
            await asyncio.sleep(started + second - perf_counter())
            asked = perf_counter()
            await client.get(f"{url}/health", cast_to=object)
            health.append(1000 * (perf_counter() - asked))
            if second % 10 == 0:
                trials = server.children()
                memory[f"{second} s"] = {
                    "server, MiB": str(server.memory_info().rss >> 20),
                    "trial processes": str(len(trials)),
                }

    acts = [good_request] * (CLIENTS * 3 // 4) + [bad_schema, hang_up] * (CLIENTS // 8)
    async with connect(url) as client:
        await asyncio.gather(watch(), *(behave(act, seed) for seed, act in enumerate(acts)))
    print_table("outcome", {"requests": {key: str(count) for key, count in sorted(outcomes.items())}})
    print_table("after", memory)
    print(f"/health took {median(health):.0f} ms at the median, and {max(health):.0f} ms at most")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["overhead", "throughput", "load"])
    measure = parser.parse_args().measure
    sys.stdout.reconfigure(line_buffering=True)
    with serving() as server:
        if measure == "overhead":
            overhead(*server)
        else:
            asyncio.run({"throughput": throughput, "load": load}[measure](*server))


if __name__ == "__main__":
    main()
