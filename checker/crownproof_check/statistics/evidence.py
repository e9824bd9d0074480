"""The auditor's files, which a record names by digest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .. import files, limits
from ..errors import InvalidCertificate
from ..network import Network
from ..query import Query
from ..vnnlib import read_query
from .records import Model, need
from .table import Table


@dataclass
class Evidence:
    tables: Sequence[Table] = ()
    networks: Sequence[Network] = ()
    queries: Sequence[Path] = ()
    jobs: int = 1
    used: dict[str, str] = field(default_factory=dict)  # the role of each digest

    def table(self, digest: str, role: str = "data") -> Table:
        self.used[digest] = role
        for table in self.tables:
            if table.digest == digest:
                return table
        raise InvalidCertificate("digest", f"the record is for {role} {digest}, which no --data file is")

    def has(self, model: Model) -> bool:
        return any(Model(network.digest, network.external) == model for network in self.networks)

    def network(self, model: Model) -> Network:
        need(
            self.has(model), "digest", f"the record is for model {model.network}, which no --network file is"
        )
        self.used |= {model.network: "model"} | dict.fromkeys(model.external.values(), "weights")
        return next(each for each in self.networks if Model(each.digest, each.external) == model)

    @cached_property
    def _queries(self) -> dict[str, Path]:
        return {files.digest(bytes(files.content(path, limits.QUERY_BYTES))): path for path in self.queries}

    def query(self, digest: str, network: Network) -> Query:
        self.used[digest] = "query"
        need(digest in self._queries, "digest", f"the record is for query {digest}, which no --query file is")
        return read_query(self._queries[digest], network)

    def refuse_unused(self) -> None:
        """Or an auditor could take the verdict to be about a file that it never read."""
        given = [each.digest for each in self.tables] + [each.digest for each in self.networks]
        given += [digest for each in self.networks for digest in each.external.values()]
        for digest in [*given, *self._queries]:
            need(digest in self.used, "digest", f"the record makes no use of the file {digest}")
