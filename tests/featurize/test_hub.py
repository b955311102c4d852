import logging

from qtlbench.featurize.hub import quiet_hub


def test_logs_are_silenced_and_then_as_they_were():
    logging.disable(logging.INFO)
    try:
        with quiet_hub():
            assert not logging.root.isEnabledFor(logging.ERROR)
        assert logging.root.isEnabledFor(logging.ERROR)
        assert not logging.Logger("any").isEnabledFor(logging.INFO)
    finally:
        logging.disable(logging.NOTSET)
