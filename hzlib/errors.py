"""The one error type that users see."""


class HzlibError(Exception):
    """Bad input or an impossible request. The message names the place and the remedy."""
