"""Imported before OpenVINO, whose import would report itself to Google Analytics and write a client id.

OpenVINO and NNCF fall back to stubs where their telemetry package does not import. Unlike its variable for
opting out, that does not depend on the package's release. It also starts no thread ahead of the fork.
"""

import sys

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
