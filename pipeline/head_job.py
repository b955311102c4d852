"""The program of a scheduler's head job."""

import pickle
import sys

from qtlbench.console import say
from qtlbench.pipeline import stages
from qtlbench.pipeline.jobs import WORK
from qtlbench.pipeline.result import Result
from qtlbench.sweeps.clusters.allocation import Allocation, heed_warnings
from qtlbench.sweeps.running.session import Session


def lead(allocation: Allocation, result: Result) -> None:
    launch = allocation.launch
    with launch.beating() as state, result.watching():
        say(f"The {launch.order.title} has started on {state.host}.")
        work = pickle.loads((launch.folder / WORK).read_bytes())
        session = Session(
            launch, state, job=allocation.node, address=allocation.address(), deadline=allocation.deadline
        )
        if launch.order.stage == "features":
            stages.spread_features(work, session, result)
            (launch.folder / WORK).unlink()  # it holds every text of the data
        elif launch.order.stage == "sweep":
            stages.sweep(work, session, result)
        else:
            stages.report(work, result)


def main() -> int:
    allocation, result = Allocation.read(sys.argv[1:]), Result()

    def conclude() -> None:
        if not allocation.launch.outcome():  # `qtl cancel` has had the last word
            allocation.launch.finish(result.status, result.reason)

    def on_warning(*_: object) -> None:
        result.fail(1, "The scheduler ended it. The same command continues the work.")
        conclude()  # now, since the kill may come before Ray has stopped
        raise KeyboardInterrupt

    heed_warnings(on_warning)
    try:
        lead(allocation, result)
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
