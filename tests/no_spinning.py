"""Importing this has onnxruntime's idle threads sleep, as `conftest` has the others' through variables."""

import onnxruntime

_init = onnxruntime.SessionOptions.__init__


def _sleeping(options):
    _init(options)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")


onnxruntime.SessionOptions.__init__ = _sleeping
