"""One exception for each status of the C API."""


class Error(RuntimeError):
    """The base of isorun's exceptions."""


class InvalidArgument(Error, ValueError):
    """Bad usage, or an invalid or unsupported model or input."""


class Cancelled(InvalidArgument):
    """A run was stopped through RunOptions.terminate."""


class DeviceError(Error):
    """A device is missing, has failed or is out of memory."""


class InternalError(Error):
    """A bug in isorun."""


def error_type(status: int) -> type[Error]:
    return {1: Cancelled, 2: InvalidArgument, 3: DeviceError}.get(status, InternalError)
