"""Loading a data set from the Hugging Face Hub."""

from typing import TYPE_CHECKING

from qtlbench.featurize.console import progress
from qtlbench.featurize.errors import FeatureError, first_line
from qtlbench.featurize.quiet import quiet_hub

if TYPE_CHECKING:
    import datasets


def load_splits(name: str, config: str | None, revision: str | None = None) -> "datasets.DatasetDict":
    with progress(f"Fetching {name}"), quiet_hub():
        import datasets

        datasets.disable_progress_bars()
        try:
            return datasets.load_dataset(name, config, revision=revision)
        except Exception as error:  # it passes on the errors of every library beneath it
            reason = first_line(error).rstrip(".")
            if "Config name is missing" in reason:
                reason = f"set data.config to one of {str(error).splitlines()[1].partition(': ')[2]}"
            raise FeatureError(f"Could not load the data set {name} from the Hub: {reason}.") from error
