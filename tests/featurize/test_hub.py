import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants, errors, get_hf_file_metadata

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


def test_a_timeout_of_years_still_connects(monkeypatch):
    class Missing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    with HTTPServer(("127.0.0.1", 0), Missing) as server, quiet_hub():
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        with pytest.raises(errors.HfHubHTTPError, match="404"):
            get_hf_file_metadata(url, token=False, timeout=constants.HF_HUB_ETAG_TIMEOUT)
