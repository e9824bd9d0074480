"""The two ways in which a check fails."""


class InputError(Exception):
    """A file cannot be used. The message names the file, the place and the cause."""


class InvalidCertificate(Exception):
    """The certificate breaks a rule of the specification."""

    def __init__(self, rule: str, detail: str, step: int | None = None) -> None:
        super().__init__(rule, detail, step)
        self.rule, self.detail, self.step = rule, detail, step

    def __str__(self) -> str:
        place = "" if self.step is None else f"step {self.step}, "
        detail = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in self.detail)
        return f"{place}rule {self.rule}: {detail}"
