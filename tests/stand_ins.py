"""A checker for the prover that needs no process of its own."""

from contextlib import nullcontext

import msgspec

from crownproof.checker_process import Refused
from crownproof_check.check import check
from crownproof_check.errors import InvalidCertificate


class CheckerHere(nullcontext):
    def __init__(self, request):
        super().__init__(self)
        self.request = request

    def receipt(self, claim):
        request = self.request
        try:
            given = {"network": request.network, "query": request.query, "arithmetic": request.arithmetic}
            receipt = check(request.draft, **given, expect=claim)
        except InvalidCertificate as refusal:
            raise Refused(refusal) from None
        return msgspec.to_builtins(receipt)
