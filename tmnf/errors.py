"""The errors that users are meant to see."""


class TmnfError(Exception):
    """Something is wrong with the user's input. The message is one line that names the cause."""


class BitstreamError(TmnfError):
    """A stream or a prior file does not conform to the specification."""


class CloudError(TmnfError):
    """A cloud cannot be coded as asked. The message does not name its file, which only the caller knows."""
