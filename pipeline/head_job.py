"""The program of a scheduler's head job."""

import pickle
import sys

from qtlbench.featurize.console import say
from qtlbench.pipeline import stages
from qtlbench.pipeline.jobs import WORK
from qtlbench.pipeline.result import Result
from qtlbench.sweeps.clusters.grant import Grant, heed_warnings
from qtlbench.sweeps.session import Session


def lead(grant: Grant, result: Result) -> None:
    launch = grant.launch
    with launch.beating() as state, result.watching():
        say(f"The {launch.order.title} has started on {state.host}.")
        work = pickle.loads((launch.folder / WORK).read_bytes())
        session = Session(launch, state, job=grant.node, address=grant.address(), deadline=grant.deadline)
        if launch.order.stage == "features":
            stages.spread_features(work, session, result)
            (launch.folder / WORK).unlink()  # it holds every text of the data
        elif launch.order.stage == "sweep":
            stages.sweep(work, session, result)
        else:
            stages.report(work, result)


def main() -> int:
    grant, result = Grant.read(sys.argv[1:]), Result()

    def conclude() -> None:
        if not grant.launch.outcome():  # `qtl cancel` has had the last word
            grant.launch.finish(result.status, result.reason)

    def on_warning(*_: object) -> None:
        result.fail(1, "The scheduler ended it. The same command continues the work.")
        conclude()  # now, since the kill may come before Ray has stopped
        raise KeyboardInterrupt

    heed_warnings(on_warning)
    try:
        lead(grant, result)
    except KeyboardInterrupt:
        say(result.reason)
    except BaseException as error:
        result.fail(1, f"{type(error).__name__}: {error}")
        raise
    finally:
        conclude()
    return result.status


if __name__ == "__main__":
    sys.exit(main())
