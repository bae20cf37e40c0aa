"""The suites of `tracejit.models`: what each measures, and the bar that it is held to."""

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks import report
from benchmarks.generation import bert, gpt2, llama_cpp
from benchmarks.generation.bandwidth import measure_bandwidth
from benchmarks.generation.bert import Run
from benchmarks.harness import Session
from benchmarks.worker import Worker

GENERATION_ENGINES = ["transformers", "llama.cpp", "tracejit"]
PROMPT, LONG_PROMPT, NEW_TOKENS = 32, 512, 128


def _least(samples: list[float | None]) -> float | None:
    return min(filter(None, samples), default=None)


def _rate(count: int, seconds: float | None) -> str:
    return f"{count / seconds:.1f}" if seconds else "-"


def generate_speed(session: Session) -> None:
    if "tracejit" not in session.engines or not session.select(["gpt2"]):
        return
    times: dict[str, list[float | None]] = {"transformers": [], "tracejit": []}
    outputs, bandwidths = set(), []
    with contextlib.ExitStack() as stack:
        workers = {engine: stack.enter_context(Worker()) for engine in times if engine in session.engines}
        if not (size := session.attempt("loading GPT-2", workers["tracejit"], gpt2.bytes_for_a_token)):
            return
        for _ in range(session.rounds):
            for engine, worker in workers.items():
                if found := session.attempt(engine, worker, gpt2.generate, engine, None, PROMPT, NEW_TOKENS):
                    times[engine].append(found[0])
                    outputs.add(tuple(found[1]))
            bandwidths.append(measure_bandwidth(size, NEW_TOKENS))
    session.failures += len(outputs) > 1
    theirs, ours = map(_least, times.values())
    same = "FAILED" if len(outputs) > 1 else "yes" if theirs and ours else "-"
    row = ["gpt2", _rate(NEW_TOKENS, theirs), _rate(NEW_TOKENS, ours), same, *report.ahead(ours, theirs, 1.5)]
    header = ["case", "transformers", "tracejit", "same tokens", "vs transformers", "bar: 1.5x"]
    report.print_table(f"Tokens a second, float32, {PROMPT} in and {NEW_TOKENS} out", header, [row])
    rows = [
        [name, f"{best / 1e9:.1f}", f"{best / size:.1f}", *report.ahead(ours, NEW_TOKENS * size / best, 0.85)]
        for name, best in zip(
            ("one pass", f"{NEW_TOKENS} passes"), map(max, zip(*bandwidths, strict=True)), strict=True
        )
    ]
    header = ["bandwidth over", "GB/s", "tokens a second", "tracejit", "bar: 0.85x"]
    report.print_table("What reading the weights once for each token allows", header, rows)


def _time_int8(worker: Worker, length: int, count: int) -> float:
    """As `llama_cpp.seconds`."""
    prompt = min(worker.run(gpt2.generate, "tracejit", "int8", length, 1)[0] for _ in range(6))
    if not count:
        return prompt
    return min(worker.run(gpt2.generate, "tracejit", "int8", length, count + 1)[0] for _ in range(2)) - prompt


def generate_int8(session: Session) -> None:
    if "tracejit" not in session.engines or not session.select(["gpt2"]):
        return
    cases = {f"a prompt of {length}": (length, 0) for length in (PROMPT, LONG_PROMPT)}
    cases[f"decoding {NEW_TOKENS}"] = PROMPT, NEW_TOKENS
    with Worker() as worker, Worker() as peer:
        has_peer = "llama.cpp" in session.engines and session.attempt("converting GPT-2", peer, llama_cpp.convert)
        of_peer = session.attempt("llama.cpp", peer, llama_cpp.perplexity) if has_peer else None
        rows = []
        for name, sizes in cases.items():
            pairs = [
                (peer.run(llama_cpp.seconds, *sizes) if of_peer else None, _time_int8(worker, *sizes))
                for _ in range(session.rounds)
            ]
            theirs, ours = (_least(list(samples)) for samples in zip(*pairs, strict=True))
            count = sizes[1] or sizes[0]
            rows.append([name, _rate(count, theirs), _rate(count, ours), *report.ahead(ours, theirs, 1)])
        exact, int8, int4 = (worker.run(gpt2.perplexity, weights) for weights in (None, "int8", "int4"))
    header = ["case", "llama.cpp Q8_0", "tracejit", "vs llama.cpp", "bar: 1x"]
    report.print_table("Tokens a second of GPT-2 with 8-bit weights", header, rows)
    rows = [
        [name, f"{value:.3f}", f"{value / exact - 1:+.2%}", report.verdict(value <= 1.01 * exact) * (name == "int8")]
        for name, value in {"float32": exact, "int8": int8, "int4": int4, "llama.cpp Q8_0": of_peer}.items()
        if value
    ]
    report.print_table(f"Its perplexity on {gpt2.TEXT.name}", ["weights", "perplexity", "vs float32", "bar: 1%"], rows)


def _compare_bert(session: Session, title: str, cases: Mapping[str, Mapping[str, Run]], bar: float) -> None:
    """Each case has the rival's run, and then ours."""
    if "tracejit" not in session.engines or not (names := session.select(cases)):
        return
    times: report.Times = {}
    with tempfile.TemporaryDirectory() as name, Worker() as oracle:
        folder = Path(name)
        if not session.attempt("writing BERT", oracle, bert.write, folder):
            return
        for case in names:
            runs = cases[case]
            wanted = oracle.run(bert.expected, folder, next(iter(runs.values())))
            with contextlib.ExitStack() as stack:
                workers = {
                    key: stack.enter_context(Worker()) for key, run in runs.items() if run.engine in session.engines
                }
                ready = {
                    key: worker
                    for key, worker in workers.items()
                    if session.attempt(f"{key} on {case}", worker, bert.prepare, folder, runs[key], wanted)
                }
                times[case] = dict.fromkeys(runs) | session.alternate(ready)
    rival, ours = cases[names[0]]
    report.print_comparison(title, times, ours, [rival], each=bar)


def encode_padding(session: Session) -> None:
    padded = Run(batch=8, is_half_padding=True)
    cases = {"bert_8x128": {"padded": padded, "packed": padded._replace(remove_padding=True)}}
    _compare_bert(session, "BERT-base on a batch that is half padding", cases, 1.6)


def encode_bfloat16(session: Session) -> None:
    cases = {
        f"bert_{batch}x128": {dtype: Run(batch=batch, dtype=dtype) for dtype in ("float32", "bfloat16")}
        for batch in (1, 8)
    }
    has = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    title = f"BERT-base in bfloat16, on a CPU {'with' if has else 'without'} its dot products"
    _compare_bert(session, title, cases, 1.4 if has else 0)


def gpu_bert(session: Session) -> None:
    cases = {
        f"bert_{batch}x128": {
            engine: Run(engine, batch, "float16", on_gpu=True) for engine in ("torch.compile", "tracejit")
        }
        for batch in (1, 8, 32)
    }
    _compare_bert(session, "BERT-base in float16 on a GPU, against CUDA graphs", cases, 1)


GENERATION_SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (generate_speed, generate_int8, encode_padding, encode_bfloat16)
}
