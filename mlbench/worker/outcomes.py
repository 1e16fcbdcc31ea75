"""The ways a case can end other than `ok`. The message becomes the record's reason."""


class Failure(Exception):
    """Ends one case. Raised as it is, it gives an `error` whose reason is just the message."""

    status = "error"


class Unsupported(Failure):
    """The framework cannot do what was asked, on any machine like this one."""

    status = "unsupported"


class Unavailable(Failure):
    """The framework or the hardware is not here."""

    status = "unavailable"


class Mismatch(Failure):
    """The contender did other work than was asked."""

    status = "mismatch"


class OutOfMemory(Failure):
    status = "oom"


class Crash(Failure):
    status = "crash"


class Timeout(Failure):
    status = "timeout"


BY_STATUS = {
    kind.status: kind for kind in (Failure, Unsupported, Unavailable, Mismatch, OutOfMemory, Crash, Timeout)
}
