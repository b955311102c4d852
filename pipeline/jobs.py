"""Sending stages to a scheduler, each held until the one before it has ended."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field

import cloudpickle

from qtlbench.console import say
from qtlbench.errors import FeaturesMissing
from qtlbench.pipeline import stages
from qtlbench.pipeline.options import ClusterOptions
from qtlbench.pipeline.result import Result
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.clusters.profile import Profile
from qtlbench.sweeps.clusters.request import Needs, request_for
from qtlbench.sweeps.clusters.submit import Submission
from qtlbench.sweeps.clusters.watch import follow, queued
from qtlbench.sweeps.machine import GIB
from qtlbench.sweeps.running.launch import Launch, Order
from qtlbench.sweeps.sweep import Sweep, missing_work

WORK = "work.pickle"  # what the head job does, frozen now, so that editing a study file cannot change it
_EXPECTED = "expected.pickle"  # the features that a launch will make, each with its [data]
_REPORT = Needs([300], [GIB])


@dataclass
class Chain:
    profile: Profile
    where: ClusterOptions
    result: Result
    launches: list[Launch] = field(default_factory=list)

    def features(self, studies: Sequence[Study]) -> list[Study]:
        """Reads and downloads here, since batch nodes may have no internet. Gives the studies that go on."""
        from qtlbench.sweeps.tune.feature_tasks import needs_of

        ready, extractions = stages.prepare_features(studies, self.result)
        if extractions:
            expected = [(study.data, made.features) for study, made in extractions]
            files = {WORK: cloudpickle.dumps(extractions), _EXPECTED: cloudpickle.dumps(expected)}
            needs = needs_of([extraction for _, extraction in extractions])
            self._submit("features", [study for study, _ in extractions], needs, files)
        return ready

    def sweep(self, studies: Sequence[Study]) -> list[Study]:
        ready, sweeps = [], []
        for study in studies:
            with self.result.watching(study.name):
                sweeps += self._sweeps_to_come(study)
                ready.append(study)
        if trials := [assignment.trial for assignment in missing_work(sweeps)]:
            needs = Needs([trial.seconds for trial in trials], [trial.memory for trial in trials])
            self._submit("sweep", ready, needs, {WORK: cloudpickle.dumps(ready)})
        elif ready:
            say("There is nothing to train, so the sweep needs no job.")
        return ready

    def report(self, studies: Sequence[Study]) -> list[Study]:
        """A report needs a job only to wait for the others."""
        if self.where.dry_run or self._before("report", studies):
            self._submit("report", studies, _REPORT, {WORK: cloudpickle.dumps(list(studies))})
        else:
            stages.report(studies, self.result)
        return list(studies)

    def conclude(self, studies: Sequence[Study]) -> None:
        if self.launches:
            names, options = [study.typed for study in studies], studies[0].options
            say(f"Watch:  {options.command('status', *names, with_out=True)}")
            say(f"Cancel: {options.command('cancel', *names, with_out=True)}")
        for launch in self.launches if self.where.wait else ():
            try:
                self.result.fail(follow(launch), "")
            except KeyboardInterrupt:
                say("The jobs go on; only the waiting has stopped.")
                if self.result.raises:
                    raise
                self.result.fail(1, "")
                return

    def _sweeps_to_come(self, study: Study) -> list[Sweep]:
        """The study's sweeps, sized by the features that are queued if there are none yet."""
        try:
            return study.sweeps()
        except FeaturesMissing:
            for status in queued(study.out, [study.id], ["features"]):
                expected = pickle.loads((status.launch.folder / _EXPECTED).read_bytes())
                if coming := [features for data, features in expected if data == study.data]:
                    return study.foreseen_sweeps(coming)
            if self.where.dry_run:
                say(f"{study.name}: its features are still to be made, so its sizes are foreseen.")
                return study.foreseen_sweeps()
            raise

    def _before(self, stage: str, studies: Sequence[Study]) -> list[str]:
        earlier = stages.STAGES[: stages.STAGES.index(stage)]
        return [s.head.id for s in queued(studies[0].out, [study.id for study in studies], earlier) if s.head]

    def _submit(self, stage: str, studies: Sequence[Study], needs: Needs, files: dict[str, bytes]) -> None:
        workers, launch = self.where.workers, Launch.unwritten(studies[0].out, stage)
        request = request_for(needs, self.profile, workers)
        if workers and request.cores < workers and stage != "report":
            limit = (
                "there is no more work" if request.cores == len(needs.seconds) else "slots x jobs is no more"
            )
            say(f"Asking for {request.cores} cores, not {workers}: {limit}.")
        submission = Submission(
            launch, self.profile, request, "qtlbench.pipeline.head_job", self._before(stage, studies)
        )
        if self.where.dry_run:
            print(*submission.scripts(), sep="\n")
            return
        names = {study.name: study.origin for study in studies}
        submission.submit(Order(stage, names, self.profile.scheduler, self.profile.login), files)
        self.launches.append(launch)
