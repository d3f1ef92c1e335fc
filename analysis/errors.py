"""The error for a store or a request that the user can mend."""


class StudyError(ValueError):
    """A study is missing, damaged or asked for wrongly. The message says which, and what to do."""
