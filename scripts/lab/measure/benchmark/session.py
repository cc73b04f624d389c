# SPDX-License-Identifier: GPL-2.0-only
"""One run of the benchmark: what its parts measure through, and what it keeps."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from dclib.stacks import STOCK
from lab import LabError, units
from lab.measure import report
from lab.measure.benchmark import incast
from lab.measure.benchmark.incast import Method, Point, Results
from lab.measure.mixes import trial
from lab.measure.report import Json
from lab.vm import guest

Cases = dict[str, dict[str, Json]]  # figures by case, then by stack


class Session:
    """Measures only what was asked for, and nothing that is already known."""

    def __init__(
        self, how: Method, out: Path, stacks: Collection[str], only: str
    ) -> None:
        self.how = how
        self.out = out
        self.data: Json = {"method": asdict(how), "incast": [], "long_flows": {}}
        self.begun = False
        self._stacks = stacks
        self._only = only
        self._incast: Results = {}
        self._trials = trial.Trials(how.sysctls)
        self._earlier_incast: Results = {}
        self._earlier: dict[tuple[str, str], dict[str, Json]] = {}

    def reuse(self, path: Path) -> None:
        """Take the stock stacks' figures from an earlier run."""
        earlier = report.load_json(path)
        try:
            if earlier["method"]["rounds"] != self.how.rounds:
                raise LabError(f"{path} was not measured with {self.how.rounds} rounds")
            for point, stacks in incast.from_json(earlier["incast"]).items():
                known = self._earlier_incast.setdefault(point, {})
                known |= {name: stacks[name] for name in STOCK if name in stacks}
            for key in earlier.get("compared", ()):
                for case, found in earlier[key].items():
                    stock = {name: found[name] for name in STOCK if name in found}
                    self._earlier.setdefault((key, case), {}).update(stock)
        except (AttributeError, KeyError, TypeError):
            raise LabError(f"{path} does not hold incast results") from None
        self._trials.reuse(path, earlier.get(trial.KEY, {}))

    def _wanted(self, where: object, stacks: Iterable[str]) -> list[str]:
        names = [n for n in stacks if n in self._stacks and self._only in str(where)]
        if names and not self.begun:
            self.begun = True
            report.prepare(self.out)
            incast.check(self.how.sysctls)
        return names

    def incast(
        self, title: str, points: Iterable[Point], stacks: Sequence[str]
    ) -> Results:
        """Incast at each of the points, on each of the stacks."""
        chosen = {p: names for p in points if (names := self._wanted(p, stacks))}
        known = self._incast
        for point in chosen:
            known.setdefault(point, dict(self._earlier_incast.get(point, {})))
        new = [
            (p, n) for p, names in chosen.items() for n in names if n not in known[p]
        ]
        for point, measured in incast.measure(new, self.how, title).items():
            known[point] |= measured
        self.data["incast"] = incast.to_json(known)
        return {p: {n: known[p][n] for n in stacks if n in known[p]} for p in chosen}

    def mixes(self) -> Iterator[tuple[str, list[trial.Outcome]]]:
        """Each stack on trial, and how it fares in the mixes of "mix_seeds"."""
        for stack in self._wanted("mixes", trial.ON_TRIAL):
            self.data[trial.KEY] = self._trials.records
            yield stack, self._trials.judge(stack, units.seeds(self.data["mix_seeds"]))

    def compare(
        self,
        key: str,
        function: Callable[[Json], Json],
        cases: Mapping[str, Sequence[str]],
        options: guest.Options | None = None,
    ) -> Cases:
        """Any other workload: each case on its stacks, kept in the JSON at `key`.

        `function` runs in a guest.  Its job has "case", "stack" and the fields
        of Method.
        """
        results: Cases = {}
        jobs: list[Json] = []
        for case, stacks in cases.items():
            for name in self._wanted(case, stacks):
                results.setdefault(case, dict(self._earlier.get((key, case), {})))
                if name not in results[case]:
                    jobs.append(asdict(self.how) | {"case": case, "stack": name})
        title = key.replace("_", " ")
        done = guest.map_jobs(function, jobs, options, title=title) if jobs else []
        for job, figures in zip(jobs, done, strict=True):
            results[job["case"]][job["stack"]] = figures
        self.data[key] = results
        self.data.setdefault("compared", []).append(key)
        return results


def select(saved: Cases, cases: Mapping[str, Sequence[str]]) -> Cases:
    """These cases on their stacks, from a saved run.  KeyError if any is missing."""
    return {case: {n: saved[case][n] for n in names} for case, names in cases.items()}
