"""The kinds of benchmark, one to a folder.

kind.py       its `KIND`, for the controller. A folder that has this file is a kind
prepare.py    its `prepare(runtime, spec) -> Program`, for the worker
__init__.py   the dataclass of that `spec`, if it has one of its own

Workers import the last two and this module, so they need Python 3.8 and NumPy only.
"""
