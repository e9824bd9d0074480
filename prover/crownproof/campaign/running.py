"""`run`: decide a list of instances into an evidence bundle."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec

from crownproof_check.errors import InputError
from crownproof_check.manifest import MANIFEST, Entry

from ..api import Arithmetic, Device
from ..bundle import open_bundle
from ..clock import OutOfTime
from ..display import as_text
from ..instances import Instance, read_instances, require_files
from ..isolation import GRACE_SECONDS
from ..result import Result
from ..scratch import scratch_folder, spare_inputs
from .attempt import PRELOAD, attempt
from .executor import Input, Task, open_executor
from .ledger import RESULTS, Ledger, out_of_time, printable


@dataclass(frozen=True)
class Tally:
    """Where a campaign stands."""

    counts: Counter[str]  # of its instances, by verdict; `vacuous unsat` and `pending` among them
    latest: Entry | None = None  # the one that has just ended, if one has


def run(
    instances: str | os.PathLike[str] | Iterable[Instance],
    *,
    out: str | os.PathLike[str],
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Device = "cpu",
    arithmetic: Arithmetic | None = None,
    on_progress: Callable[[Tally], None] | None = None,
) -> dict[Instance, Entry]:
    """Decide the instances, or those of a list file, and return each one's entry in the bundle `out`.

    Results that the bundle holds already are kept. `timeout` replaces each instance's own. At most `jobs` run
    at once: on this machine, or on the Dask cluster whose scheduler has the address `scheduler`.
    `arithmetic` is by default each query's own. Results for float32 stand beside those for the reals.

    Raises `InputError` if the list, the folder or the cluster cannot be used. What goes wrong with one
    instance is in its entry.
    """
    if device not in get_args(Device):
        raise ValueError(f"device must be one of {get_args(Device)}, not {device!r}")
    if arithmetic not in (None, *get_args(Arithmetic)):
        raise ValueError(f"arithmetic must be one of {get_args(Arithmetic)}, not {arithmetic!r}")
    if jobs is not None and jobs < 1:
        raise ValueError("jobs must be at least 1")
    listed = _listed(instances, Path(out))
    mark = " in float32" * (arithmetic == "float32")
    limited = [
        replace(each, name=each.name + mark, timeout=each.timeout if timeout is None else timeout)
        for each in listed
    ]
    if not all(each.timeout is None or each.timeout > 0 for each in limited):
        raise ValueError("timeout must be a positive number of seconds")
    if device != "cpu" and scheduler is None:
        jobs = jobs or 1  # a search takes what it can of a GPU's memory

    report = on_progress or (lambda _: None)
    with ExitStack() as stack:
        bundle = stack.enter_context(open_bundle(out))
        ledger = stack.enter_context(closing(Ledger(bundle, limited, arithmetic)))
        counts = count(bundle.entries[each.name] for each in limited)
        report(Tally(counts.copy()))
        if left := [each for each in limited if bundle.entries[each.name].verdict == "pending"]:
            scratch = stack.enter_context(scratch_folder(bundle.folder / MANIFEST, "bundle"))
            uses = Counter(bundle.folder / bundle.entries[each.name].networks[0] for each in left)
            model = next((path for path, n in uses.items() if n > max(len(left) // 2, 1) and not mark), None)
            executor = stack.enter_context(open_executor(PRELOAD, jobs, scheduler, model))
            for done in executor.run([_task(ledger, each, device) for each in left], scratch):
                entry = None
                if done:
                    entry = ledger.record(_entry(ledger, left[done.index], done.value), done.output)
                    counts = counts + count([entry]) - Counter(pending=1)
                ledger.write_if_due()
                report(Tally(counts.copy(), entry))
    return {each: bundle.entries[each.name + mark] for each in listed}


def count(entries: Iterable[Entry]) -> Counter[str]:
    return Counter("vacuous " * entry.vacuous + entry.verdict for entry in entries)


def _listed(instances: str | os.PathLike[str] | Iterable[Instance], out: Path) -> list[Instance]:
    if isinstance(instances, str | os.PathLike):
        spare_inputs(out / RESULTS, [Path(instances)], "results")
        return read_instances(instances)
    if not (listed := list(instances)):
        raise InputError("there are no instances")
    name, uses = Counter(each.name for each in listed).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{uses} instances have the name {name!r}")
    require_files(listed, "the instances")
    return listed


def _task(ledger: Ledger, instance: Instance, device: str) -> Task:
    """It reads the bundle's copies, so that a file which is edited meanwhile does no harm."""
    entry, folder = ledger.bundle.entries[instance.name], ledger.folder.absolute()
    inputs = [Input(folder / model, ledger.weights(model)) for model in entry.networks]
    inputs.append(Input(folder / entry.queries[0]))
    seconds = (instance.timeout or math.inf) + GRACE_SECONDS
    return Task(
        partial(attempt, instance.timeout, device, list(instance.models), entry.arithmetic), inputs, seconds
    )


def _entry(ledger: Ledger, instance: Instance, value: Result | Exception) -> Entry:
    limit, fields = instance.timeout or math.inf, dict[str, Any]()
    if isinstance(value, Result):
        verdict, reason = str(value.verdict), value.reason or ""
        seconds = value.search_seconds + value.check_seconds
        fields = {"vacuous": value.vacuous, "milliseconds": round(1000 * seconds)}
        if verdict == "timed-out":
            reason = "; ".join([out_of_time(limit), *as_text(value).splitlines()[1:]])
    elif isinstance(value, OutOfTime):
        verdict, reason, fields = "timed-out", out_of_time(limit), {"milliseconds": round(1000 * limit)}
    else:
        verdict, reason = "error", str(value)
    reason = printable(reason.replace(f"{ledger.folder.absolute()}/", ""))
    return msgspec.structs.replace(
        ledger.bundle.entries[instance.name], verdict=verdict, reason=reason, **fields
    )
