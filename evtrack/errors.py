"""The errors that a user can cause and mend. Each message is one line: the cause, then the remedy."""


class EvtrackError(Exception):
    """Base of every error that is shown to the user without a traceback."""


class RecordingError(EvtrackError):
    """A recording is missing, foreign or unreadable."""


class MissingRecordingError(RecordingError):
    """A session's recording cannot be found, or cannot be told from another."""


class DeviceError(EvtrackError):
    """A camera or a network stream is missing, busy or broken."""


class SettingsError(EvtrackError):
    """A box, time or option makes no sense, by itself or for this recording."""


class WeightsError(EvtrackError):
    """A weights file is missing, unsafe or made for another network."""


class OutputError(EvtrackError):
    """A result cannot be written where it was asked for."""


class SaveConflictError(OutputError):
    """Saving a session would replace what another program has written."""


class EvtrackWarning(UserWarning):
    """The work goes on, but the user should know this before trusting its result."""
